# Needs the `monai` extra.
_target_: monai.networks.nets.BasicUNetPlusPlus
spatial_dims: 2
features: [16, 16, 32, 64, 128, 16]
