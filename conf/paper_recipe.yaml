# @package _global_
# What the paper's three winners share, besides their groups.
scale: 1
encoder_lr_share: 1
keep_encoder_statistics: false
max_gradient_norm: null
tune_thresholds: false
init_from: null
