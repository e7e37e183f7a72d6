seed_everything: 1
model:
  lr: 0.01
trainer:
  max_epochs: 4
  devices: 1
  log_every_n_steps: 1
