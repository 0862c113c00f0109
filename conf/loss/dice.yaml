_target_: dgwseg.training.losses.WeightedLoss
cross_entropy: 3.0
dice: 2.0
jaccard: 0.0
partial_labels: true
