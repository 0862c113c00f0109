_target_: dgwseg.training.lr_schedule.ConstantLR
warmup: 0.0
