# nnU-Net, run from an environment that has nnunetv2.
python: null           # The Python of that environment. Default: the workbench's own.
configuration: null    # 2d, 3d_fullres or 3d_lowres. Default: 2d for pictures, 3d_fullres for volumes.
trainer_class: nnUNetTrainer  # One of nnU-Net's trainers, or your own as module.Class.
planner: ExperimentPlanner    # One of nnU-Net's planners, such as nnUNetPlannerResEncM.
epochs: null           # Epochs to train. Default: the trainer class's own, 1,000 for nnUNetTrainer.
epoch_steps: null      # Steps in an epoch. Default: the trainer class's own, 250 for nnUNetTrainer.
