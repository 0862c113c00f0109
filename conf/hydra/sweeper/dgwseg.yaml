defaults:
  - sampler: bayes
  - _self_

_target_: dgwseg.cli.sweeper.Sweeper
direction: maximize
storage: null
study_name: null
n_trials: ${search.trials}
n_jobs: 0 # workers; 0 leaves the number to the launcher
max_failure_rate: 0.5
custom_search_space: null
params: null
