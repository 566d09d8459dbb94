_target_: small_net.Net
lr: 0.05
fit: {max_epochs: 4}
