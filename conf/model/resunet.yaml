defaults: [unet, _self_]
residual: true
