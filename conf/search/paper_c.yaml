# @package _global_
# The paper's space C: 144 configurations.
defaults:
  - _self_
  - override /experiment: paper_adam

search:
  trials: 64
  finalists: 3
  metric: val_iou
  from_defaults: false
  early_stopping: paper
  space:
    optimizer: adam, adamax, rmsprop
    lr: 1e-3, 1e-4
    batch_size: 2, 4, 8, 16, 32, 64
    epochs: 30, 40, 50, 60
