# About a minute: long enough to try stopping, resuming and requeueing.
_base_ = ["./tiny.py"]
train_cfg = dict(max_epochs=40, step_seconds=0.05)
