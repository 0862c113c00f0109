# @package _global_
# The paper's space A: 8640 configurations.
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
    optimizer: sgd, ftrl, nadam, adam, adamax, adagrad, adadelta, rmsprop
    network.activation: relu, selu, elu, sigmoid, softplus, softmax, softsign, tanh, exponential
    lr: 1e-1, 1e-2, 1e-3, 1e-4, 1e-5
    batch_size: 2, 4, 8, 16, 32, 64
    epochs: 30, 40, 50, 60
