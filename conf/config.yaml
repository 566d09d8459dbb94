defaults:
  - _self_
  - trainer: builtin
  - model: unet
  - loss: cce_dice
  - grid: tiled
  - train: default
  - optimiser: muon
  - augment: auto
  # Last, since each may change the defaults of those before it.
  - recipe: planned
  - data: synthetic
  - study: null
  - cluster: null  # follows hydra/launcher
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: null       # default: 1,2,3, or 1 with folds
folds: null      # a number, a file such as splits_final.json, or an attribute such as site
records: null    # the store; default records/<data.name>
baseline: null   # default: the first arm, or the store's own for a sweep of one arm
arms: null       # stored arms to continue, by id, each with its stored settings
metrics: null    # scored beside the usual ones, as in metrics=hd95,nsd
threshold: null  # where one structure's probabilities are cut: a number, or val; default 0.5
reuse: code      # `settings` also accepts runs that other code or other defaults made
budget: auto     # quick, standard or full; default: the store's, else quick on a CPU, full on a card
device: auto     # cpu, cuda or mps; default: a CUDA card where there is one
logger: null     # tensorboard, csv, mlflow or wandb: also send each run's curves there
retry: false     # also try the runs again that raised an error
dry_run: false
workers: null    # local runs at once; default: as many as the cores or cards hold
threads: null    # a run's threads; default: by the size of its batch

# What every data set starts from.
data:
  name: null
  root: null
  manifest: null
  structures: null
  colours: null
  train_cases: null
  val_cases: null
  balance: null
  ignore: null
  subject: null
  spacing: null

hydra:
  output_subdir: null
  help:
    template: |
      Usage: workbench sweep [KEY=VALUE[,VALUE...]]... [--config-dir DIR]

      Train every combination of the values at each seed, skipping runs that are already
      recorded, and print the paired table. The same command resumes a sweep that was stopped.

      Example:
        workbench sweep loss=cce_dice,focal,tversky
        workbench sweep data=folder data.root=my_data model.filters=8,16 dry_run=true
        workbench sweep data=nnunet data.root=Dataset004 folds=5 optimiser=muon,sgd
        workbench sweep data=fives data.root=FIVES study=losses hydra/launcher=submitit_slurm

      Groups:
      $APP_CONFIG_GROUPS
      Keys, with their values for the given overrides:
      $CONFIG
