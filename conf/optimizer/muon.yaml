_target_: dgwseg.training.muon.Muon
lr: 4.0e-3
betas: [0.9, 0.98]
weight_decay: 0.01
