defaults:
  - model: slow
  - trainer: default
  - _self_
seed: 1
ckpt_path: null
