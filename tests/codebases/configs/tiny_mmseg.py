default_scope = "mmseg"
model = dict(
    type="EncoderDecoder",
    data_preprocessor=dict(type="SegDataPreProcessor", mean=[96.0] * 3, std=[64.0] * 3, size=(64, 64)),
    backbone=dict(
        type="ResNet",
        depth=18,
        stem_channels=8,
        base_channels=8,
        num_stages=1,
        strides=(1,),
        dilations=(1,),
        out_indices=(0,),
    ),
    decode_head=dict(type="FCNHead", in_channels=8, channels=8, num_convs=1, num_classes=2),
    train_cfg=dict(),
    test_cfg=dict(mode="whole"),
)
_pipe = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations"), dict(type="PackSegInputs")]
_ds = dict(
    type="BaseSegDataset",
    data_root="data/seg",
    img_suffix=".png",
    pipeline=_pipe,
    metainfo=dict(classes=("bg", "box"), palette=[[0, 0, 0], [255, 0, 0]]),
)
train_dataloader = dict(
    batch_size=4,
    sampler=dict(type="InfiniteSampler"),
    dataset=dict(_ds, data_prefix=dict(img_path="img/train", seg_map_path="ann/train")),
)
val_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(_ds, data_prefix=dict(img_path="img/val", seg_map_path="ann/val")),
)
val_evaluator = dict(type="IoUMetric")
val_cfg = dict()
train_cfg = dict(type="IterBasedTrainLoop", max_iters=20, val_interval=20)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.05, momentum=0.9))
default_hooks = dict(
    logger=dict(type="LoggerHook", interval=10, log_metric_by_epoch=False),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=10),
)
log_processor = dict(by_epoch=False)
