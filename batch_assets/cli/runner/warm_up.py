"""Importing this imports all that the command line's runs and their steps need."""

import gc
from importlib import import_module

# These imports make next to no garbage, and the collector would spend a fifth of their time looking for it.
gc.disable()
try:
    import_module("batch_assets.cli.runner.launcher")
    import_module("batch_assets.orchestration.preload")
finally:
    gc.enable()
