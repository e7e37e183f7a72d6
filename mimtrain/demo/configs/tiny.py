model = dict(width=32)
data = dict(train=1024, val=256, batch_size=32)
optimizer = dict(lr=0.1, momentum=0.9)
train_cfg = dict(max_epochs=5, log_interval=8, step_seconds=0)
randomness = dict(seed=0)
load_from = None
