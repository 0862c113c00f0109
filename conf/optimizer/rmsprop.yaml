# With Keras's constants, as in the paper.
_target_: torch.optim.RMSprop
lr: 2.0e-3
alpha: 0.9
eps: 1.0e-7
momentum: 0.0
