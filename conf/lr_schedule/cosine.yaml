_target_: dgwseg.training.lr_schedule.CosineLR
warmup: 0.05
