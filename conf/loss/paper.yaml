_target_: dgwseg.training.losses.WeightedLoss
cross_entropy: 1.0
dice: 0.0
jaccard: 1.0
partial_labels: false
