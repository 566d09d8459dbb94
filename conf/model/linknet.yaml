defaults: [unet, _self_]
skips: add
