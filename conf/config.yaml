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

seed: null       # The seeds, such as 1,2,3 or 'range(1,11)', or auto to add them where needed. Default: 1,2,3, or 1 with folds.
max_seeds: null  # The most seeds that seed=auto gives an arm. Default: the arms' earlier limit, else 10, or 3 with folds.
folds: null      # Cross-validate: a number, a file such as splits_final.json, or an attribute such as site.
records: null    # The store's folder. Default: records/NAME, after the data set.
baseline: null   # The arm to compare with. Default: the first, or the store's own for a sweep of one arm.
arms: null       # Ids of stored arms to continue, each with its stored settings.
metrics: null    # Metrics to score beside the usual five, such as hd95,nsd.
threshold: null  # Where a single structure's probabilities are cut: a number, or val. Default: 0.5.
reuse: code      # `settings` also keeps stored runs that older code or older defaults made.
budget: auto     # A run's work: quick, standard or full. auto: the store's, else quick on a CPU and full on a GPU.
device: auto     # cpu, cuda or mps. auto: a CUDA GPU if there is one.
logger: null     # Also send each run's curves to tensorboard, csv, mlflow or wandb.
retry: false     # Train the runs that raised an error again.
dry_run: false   # Check the data and the arms, and list the runs without training them.
workers: null    # Runs at once on this machine. Default: one for each GPU, or as many as the cores hold.
threads: null    # CPU threads for each run. Default: by the size of its batch, up to 8.

# What every data set starts from.
data:
  name: null         # Names the store. Default: after the folder or the manifest.
  root: null         # The folder that holds the data.
  manifest: null     # The table of cases, for data=csv.
  structures: null   # Names by label, such as {1:disc,2:cup}, or regions, or a dataset.json.
  colours: null      # The label of each colour in the masks, such as {ff0000:1,0000ff:2}.
  train_cases: null  # How many cases to train on. Default: all.
  val_cases: null    # How many to validate on. Default: the validation split, or a fifth of train (a tenth with folds).
  balance: null      # An attribute, such as site, that each drawn split and fold gets its share of.
  ignore: null       # A label, or a list of labels, whose pixels count in no loss and no score.
  subject: null      # The column that names the patient or specimen, or none. Default: found by its heading.
  spacing: null      # Millimetres along x, y and z, for files that give none.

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
