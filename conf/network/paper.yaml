# smp's U-Net as it comes, with one output.
depth: 5
width: 16
half_resolution: false
frozen_stages: 0
separate: false
predict_diameter: false
