python: null           # of the environment that has nnunetv2; default: the workbench's own
configuration: null    # default: 2d for pictures, 3d_fullres for volumes
trainer_class: nnUNetTrainer  # one of nnU-Net's, or yours as module.Class
planner: ExperimentPlanner    # such as nnUNetPlannerResEncM
epochs: null           # default: the trainer class's own, 1000
epoch_steps: null      # likewise, 250
