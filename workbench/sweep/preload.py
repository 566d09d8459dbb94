"""What the fork server imports once for all the runs, since Lightning takes seconds."""

import gc
from importlib import import_module

# None of this is garbage, and looking through it would slow the imports and then every worker.
gc.disable()
try:
    from workbench.trainers.builtin import PRELOAD

    for name in "workbench.sweep.job", *PRELOAD:
        import_module(name)
finally:
    gc.freeze()
    gc.enable()
