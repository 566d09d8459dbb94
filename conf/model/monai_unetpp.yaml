# MONAI's BasicUNetPlusPlus. Needs the `monai` extra.
_target_: monai.networks.nets.BasicUNetPlusPlus
features: [16, 16, 32, 64, 128, 16]  # MONAI's widths, level by level.
main_output: -1  # Which of several outputs is the prediction: 0 is the first, -1 the last.
