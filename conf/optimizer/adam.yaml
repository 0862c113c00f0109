# With Keras's constants, as in the paper.
_target_: torch.optim.Adam
lr: 4.0e-3
eps: 1.0e-7
