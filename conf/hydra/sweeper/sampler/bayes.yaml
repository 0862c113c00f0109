defaults:
  - gp
  - _self_

n_startup_trials: 8
