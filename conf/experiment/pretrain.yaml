# @package _global_
# The recipe of the packaged model. data.images is a directory with NAME/train/images and NAME/train/masks for each real set.
defaults:
  - override /optimizer: muon
init_from: null
lr: 4.0e-3
batch_size: 8
encoder_lr_share: 0.08
small_grit_weight: 4
network:
  frozen_stages: 2
pretraining:
  steps: 4500
  tile_count: 5500
  source_weights:
    pebbles: 0.0714
    sand: 0.0714
    carbides: 0.0571
    emps: 0.1429
    nuclei: 0.0714
    axons: 0.0357
    simulated_tools: 0.231
    simulated_grains: 0.264
    simulated_wheels: 0.055
  credits:
    pebbles: D. Mair, ImageGrains' demo data (BSD-3)
    sand: Z. Sylvester et al., segmenteverygrain, JOSS 10(112), 2025 (Apache-2.0), with images from SediNet
    carbides: B. DeCost, M. Hecht, E. Holm et al., UHCSDB, by way of AMPIS (MIT)
    emps: B. Yildirim and J. M. Cole, EMPS, J. Chem. Inf. Model. 61(3), 2021 (MIT)
    nuclei: J. Caicedo et al., 2018 Data Science Bowl, Nature Methods 16, 2019, with K. Lopuhin's corrections (CC0)
    axons: AxonDeepSeg's SEM data (MIT)
