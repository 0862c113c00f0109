# With Keras's constants, as in the paper.
_target_: torch.optim.Adamax
lr: 8.0e-3
eps: 1.0e-7
