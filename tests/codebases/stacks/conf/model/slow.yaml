_target_: module.Regression
lr: 0.01
