# A U-Net with a 1 x 1 shortcut round each block.
defaults: [unet, _self_]
residual: true  # Whether blocks have the shortcut.
