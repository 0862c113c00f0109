# @package _global_
# A quarter of the optimizer's own rate.
lr: ${scale_default_lr:0.25}
