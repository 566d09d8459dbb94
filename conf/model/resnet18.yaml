# A pretrained ResNet encoder under a light decoder. Downloading it needs the `hub` extra.
_target_: workbench.training.resnet.ResNetUNet
depth: 18  # 18 or 34 layers.
weights: timm/resnet18.a1_in1k  # A Hugging Face name, a .safetensors file, or null.
sha256: 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612  # The weights' checksum.
encoder_lr: 0.1  # The encoder's learning rate, as a multiple of train.lr.
filters: ${data.recipe.filters}
deep_supervision: false
