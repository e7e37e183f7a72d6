model = dict(
    type="ImageClassifier",
    backbone=dict(type="LeNet5", num_classes=2),
    neck=None,
    head=dict(type="ClsHead", loss=dict(type="CrossEntropyLoss"), topk=(1,)),
)
_load = [
    dict(type="LoadImageFromFile", color_type="grayscale"),
    dict(type="Normalize", mean=[96.0], std=[64.0], to_rgb=False),
    dict(type="ImageToTensor", keys=["img"]),
]
_train = _load + [dict(type="ToTensor", keys=["gt_label"]), dict(type="Collect", keys=["img", "gt_label"])]
_test = _load + [dict(type="Collect", keys=["img"])]
data = dict(
    samples_per_gpu=8,
    workers_per_gpu=0,
    persistent_workers=False,
    train=dict(type="CustomDataset", data_prefix="data/cls/train", pipeline=_train),
    val=dict(type="CustomDataset", data_prefix="data/cls/val", pipeline=_test),
    test=dict(type="CustomDataset", data_prefix="data/cls/val", pipeline=_test),
)
evaluation = dict(interval=1, metric="accuracy", metric_options=dict(topk=(1,)))
optimizer = dict(type="SGD", lr=0.05, momentum=0.9)
optimizer_config = dict(grad_clip=None)
lr_config = dict(policy="fixed")
runner = dict(type="EpochBasedRunner", max_epochs=2)
checkpoint_config = dict(interval=1)
log_config = dict(interval=2, hooks=[dict(type="TextLoggerHook")])
dist_params = dict(backend="gloo")
log_level = "INFO"
load_from = None
resume_from = None
workflow = [("train", 1)]
