# What every command shares. Commands write under `out` alone, so Hydra's own files and logs are off.
defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

out: outputs/${now:%Y-%m-%d_%H-%M-%S}_${hydra:job.config_name}

hydra:
  output_subdir: null
  run:
    dir: .
  help:
    template: |
      ${hydra.help.header}
      Settings, each changed with key=value:

      $CONFIG
