# @package _global_
# Around the default recipe. Of these, magnify moved the scores of fine-tuning most.
search:
  space:
    lr: tag(log, interval(1e-3, 1.2e-2))
    encoder_lr_share: tag(log, interval(0.01, 0.2))
    magnify: 1.0, 1.4, 1.8
    augment.zoom: 0.5, 1.0
