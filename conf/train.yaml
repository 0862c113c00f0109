# The defaults of single settings are in the schema: TrainConfig in dgwseg/config/jobs/train.py, and the classes that it uses.
defaults:
  - train_schema
  - app
  - optimizer: adamw
  - lr_schedule: cosine
  - network: unet
  - loss: dice
  - augment: standard
  - experiment: null
  # After experiment, so that choosing one of these changes an experiment's plain keys too.
  - learning_rate: auto
  - batch: auto
  - duration: auto
  - search: default
  - _self_
  - override hydra/sweeper: dgwseg

hydra:
  sweep:
    dir: ${out}
    subdir: .
  help:
    header: |
      dgwseg-train: train a network to segment diamond grits.

        dgwseg-train                                          a first run, on simulated wheels
        dgwseg-train data.images=DIR data.masks=DIR out=RUN   on your own images; the same command again resumes
        dgwseg-train ... duration=quick                       or standard, thorough
        dgwseg-train ... optimizer=rmsprop lr=1e-3 batch_size=2 epochs=30
        dgwseg-train ... optimizer._target_=torch.optim.RAdam optimizer.eps=1e-6
        dgwseg-train ... --cfg job                            show the values that will be used, and stop
        dgwseg-train ... experiment=paper_adam                the paper's recipe
        dgwseg-train ... init_from=RUN                        fine-tune an earlier model; null starts from ImageNet
        dgwseg-train ... folds=5                              cross-validate
        dgwseg-train ... --multirun search.trials=30          Bayesian search with early stopping
        dgwseg-train ... --multirun optimizer=adam,rmsprop    just these two runs

      Groups, each chosen with group=option:

      $APP_CONFIG_GROUPS
