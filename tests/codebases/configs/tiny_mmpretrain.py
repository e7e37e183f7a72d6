_base_ = ["mmpretrain::_base_/default_runtime.py"]
model = dict(
    type="ImageClassifier",
    backbone=dict(type="LeNet5", num_classes=2),
    neck=None,
    head=dict(type="ClsHead", loss=dict(type="CrossEntropyLoss")),
)
data_preprocessor = dict(mean=[96.0], std=[64.0], num_classes=2)
_pipe = [dict(type="LoadImageFromFile", color_type="grayscale"), dict(type="PackInputs")]
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    persistent_workers=False,
    pin_memory=False,
    dataset=dict(type="CustomDataset", data_root="data/cls/train", pipeline=_pipe),
    sampler=dict(type="DefaultSampler", shuffle=True),
)
val_dataloader = dict(
    batch_size=8,
    num_workers=0,
    persistent_workers=False,
    pin_memory=False,
    dataset=dict(type="CustomDataset", data_root="data/cls/val", pipeline=_pipe),
    sampler=dict(type="DefaultSampler", shuffle=False),
)
test_dataloader = val_dataloader
val_evaluator = dict(type="Accuracy", topk=(1,))
test_evaluator = val_evaluator
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.05, momentum=0.9))
train_cfg = dict(by_epoch=True, max_epochs=2, val_interval=1)
val_cfg = dict()
test_cfg = dict()
default_hooks = dict(logger=dict(interval=2))
env_cfg = dict(dist_cfg=dict(backend="gloo"))
randomness = dict(seed=0)
