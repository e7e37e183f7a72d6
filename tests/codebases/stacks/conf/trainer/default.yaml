_target_: lightning.Trainer
default_root_dir: ${hydra:runtime.output_dir}
max_epochs: 4
devices: 1
log_every_n_steps: 1
logger:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: ${hydra:runtime.output_dir}
