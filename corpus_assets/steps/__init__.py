"""One package for each feature. `corpus_assets.pipeline` lists their steps in order.

In each package, `settings` is its table of corpus.toml. `step` has the asset, the types that it hands on, and its
checks, and runs in the coordinator. `tasks` runs in the workers, and calls the other modules, which work on arrays.
"""

import gc


def import_tasks() -> None:
    """Have a new worker import the libraries that nearly every build needs."""
    import corpus_assets.steps.clean.tasks
    import corpus_assets.steps.write.tasks  # noqa: F401

    gc.freeze()  # a worker collects garbage after its first call, and would search all that was imported
