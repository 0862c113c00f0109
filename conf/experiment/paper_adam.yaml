# @package _global_
# A winner of the paper's search, from its Table 5.
defaults:
  - /paper_recipe
  - _self_
  - override /optimizer: adam
  - override /lr_schedule: constant
  - override /network: paper
  - override /loss: paper
  - override /augment: paper

lr: 1.0e-4
batch_size: 2
epochs: 40
