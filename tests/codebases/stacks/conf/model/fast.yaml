defaults:
  - slow
  - _self_
lr: 0.1
