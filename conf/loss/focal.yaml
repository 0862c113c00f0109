_target_: segmentation_models_pytorch.losses.FocalLoss
mode: multilabel
gamma: 2.0
partial_labels: true
