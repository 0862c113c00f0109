# With Keras's constants, as in the paper.
_target_: torch.optim.Adagrad
lr: 0.1
initial_accumulator_value: 0.1
eps: 1.0e-7
