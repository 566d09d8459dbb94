_target_: workbench.training.losses.iou
