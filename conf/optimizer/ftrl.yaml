# With Keras's constants, as in the paper.
_target_: dgwseg.training.optimizers.Ftrl
lr: 0.1
