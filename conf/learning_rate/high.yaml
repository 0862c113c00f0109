# @package _global_
# Twice the optimizer's own rate.
lr: ${scale_default_lr:2.0}
