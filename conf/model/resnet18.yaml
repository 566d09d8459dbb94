# Needs the `hub` extra, unless `weights` is a file or null.
_target_: workbench.training.resnet.ResNetUNet
depth: 18
weights: timm/resnet18.a1_in1k
sha256: 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612
encoder_lr: 0.1
filters: ${data.recipe.filters}
deep_supervision: false
