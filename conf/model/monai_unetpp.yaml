# Needs the `monai` extra.
_target_: monai.networks.nets.BasicUNetPlusPlus
features: [16, 16, 32, 64, 128, 16]
main_output: -1  # with +model.deep_supervision=true, its deepest head comes last
