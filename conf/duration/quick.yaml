# @package _global_
# 2 epochs from the pretrained model, and 10 from other weights.
epochs: ${scale_default_epochs:0.35}
