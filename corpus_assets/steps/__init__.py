"""One package for each feature. `corpus_assets.pipeline` lists their steps in order. Each imports only earlier ones.

In each package, `settings` is its table of corpus.toml. `step` has the asset, the types that it hands on, and its
checks, and runs in the coordinator. `tasks` runs in the workers, and calls the other modules, which work on arrays.
"""

import gc
from importlib import import_module


def import_tasks() -> None:
    """Have a new worker import the libraries that nearly every build needs."""
    for package in ("clean", "tokenize", "write"):
        import_module(f"corpus_assets.steps.{package}.tasks")
    import_module("corpus_assets.api").clean(["cafÃ©"])  # its first call compiles patterns
    gc.freeze()  # a worker collects garbage after its first call, and would search all that was imported
