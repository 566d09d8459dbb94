# Needs the `monai` extra.
_target_: monai.losses.DiceFocalLoss
truth: one_hot
softmax: true
batch: ${train.batch_dice}
