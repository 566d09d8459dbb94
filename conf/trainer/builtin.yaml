# The workbench's own loop. Its keys are in model, loss, grid, train, optimiser and augment.
