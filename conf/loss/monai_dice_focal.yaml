# MONAI's DiceFocalLoss. Needs the `monai` extra.
_target_: monai.losses.DiceFocalLoss
truth: one_hot  # one_hot gives the loss one-hot references in place of labels.
softmax: true  # MONAI applies the softmax to the logits.
batch: ${train.batch_dice}  # MONAI sums Dice over the batch. It follows train.batch_dice.
