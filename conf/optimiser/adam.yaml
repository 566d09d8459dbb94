# Adam.
_target_: torch.optim.Adam
