"""What the fork server imports once for all the runs, since Lightning takes seconds."""

import gc
from importlib import import_module

MODULES = "workbench.sweep.recording", "workbench.training.trial_batch", "torch._dynamo"

# None of this is garbage, and looking through it would slow the imports and then every worker.
gc.disable()
try:
    for name in MODULES:
        import_module(name)
finally:
    gc.freeze()
    gc.enable()
