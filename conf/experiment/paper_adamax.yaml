# @package _global_
# A winner of the paper's search, from its Table 5.
defaults:
  - /paper_recipe
  - _self_
  - override /optimizer: adamax
  - override /lr_schedule: constant
  - override /network: paper
  - override /loss: paper
  - override /augment: paper

lr: 1.0e-3
batch_size: 4
epochs: 60
