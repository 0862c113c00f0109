# @package _global_
# The network's shape, on the default recipe. These networks start from ImageNet, and so need longer trials.
search:
  trials: 30
  epochs: 18
  finalists: 3
  space:
    network.encoder: resnet18, resnet34, resnet50
    network.architecture: unet, unetplusplus, manet
    network.depth: 3, 4, 5
    network.width: 4, 8, 16
