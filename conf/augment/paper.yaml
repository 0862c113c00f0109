# One pass over the images as they are, in pieces of 256×256.
defaults:
  - none
  - _self_

crop: 256
crops_per_epoch: null
