# With Keras's constants, as in the paper.
_target_: torch.optim.Adadelta
lr: 1.0
rho: 0.95
eps: 1.0e-7
