"""Modules that are imported only when one of their functions is called.

Tasks need Arrow, polars and ftfy, which take a second to import. The process that runs a build only names the tasks,
and `status` needs none. A step's module therefore imports them like this, so that mypy still checks each call:

    if TYPE_CHECKING:
        from corpus_assets.steps.clean import tasks
    else:
        tasks = lazy("corpus_assets.steps.clean.tasks")
"""

from dataclasses import dataclass
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class _Function:
    module: str
    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(import_module(self.module), self.name)(*args, **kwargs)


@dataclass(frozen=True)
class _Module:
    _name: str

    def __getattr__(self, name: str) -> _Function:
        if name.startswith("_"):
            raise AttributeError(name)
        return _Function(self._name, name)


def lazy(module: str) -> Any:
    """Return a stand-in for a module's functions. They can be called, or sent to a worker.

    >>> lazy("math").sqrt(4)
    2.0
    """
    return _Module(module)
