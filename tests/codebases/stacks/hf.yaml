max_steps: 8
save_steps: 2
logging_steps: 2
eval_strategy: steps
per_device_train_batch_size: 4
learning_rate: 0.01
report_to: none
