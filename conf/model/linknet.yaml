# A U-Net that adds its skip connections, which is faster.
defaults: [unet, _self_]
skips: add  # How skip connections join the decoder: add or concatenate.
