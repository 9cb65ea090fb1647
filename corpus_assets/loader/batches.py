"""Deal the rows of a dataset to ranks and steps. The order is in the files, so a row's number is the whole state."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from operator import index
from typing import Any, TypedDict

from corpus_assets.errors import SettingsError
from corpus_assets.loader.dataset import Dataset
from corpus_assets.loader.passes import Passes
from corpus_assets.loader.shards import Row


class State(TypedDict):
    dataset: str  # names the content, wherever it lies
    row: int  # the first of the next step


class Loader:
    """The batches of one rank, from a dataset of blocks on a disk or in S3.

    Step n takes the next `batch_size * world_size` rows, and rank r the r-th `batch_size` of them. A pass over the
    loader is one epoch, without a last step that is not whole. A batch is a list of dicts, with NumPy arrays for the
    ids, or what `collate_fn` makes of that list. `source` chooses one source of a dataset that is no mix.

        loader = Loader("out/datasets/pretrain", batch_size=8, rank=0, world_size=4)
        loader.load_state_dict(checkpoint["loader"])
        for batch in loader: ...

    For workers, wrap it as `torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        batch_size: int,
        split: str = "train",
        rank: int = 0,
        world_size: int = 1,
        collate_fn: Callable[[list[Row]], Any] | None = None,
        source: str | None = None,
    ) -> None:
        if index(batch_size) < 1 or not 0 <= index(rank) < index(world_size):
            raise SettingsError("`batch_size` must be at least 1, and `rank` from 0 to `world_size` - 1.")
        self.batch_size, self.rank, self.world_size, self.collate_fn = batch_size, rank, world_size, collate_fn
        self._dataset, self._step_rows = Dataset(os.fspath(path), split, source), batch_size * world_size
        if not len(self):
            raise SettingsError(
                f"A step takes {self._step_rows:,} rows, and the {split} split of {path} has {self._dataset.rows:,}. "
                "Lower `batch_size`."
            )
        self._row, self._passes = 0, Passes()

    def __len__(self) -> int:
        """Return the number of steps in a whole epoch."""
        return self._dataset.rows // self._step_rows

    @property
    def step(self) -> int:
        """How many steps of this epoch are done. Under a DataLoader's workers, that is before the pass."""
        return (self._passes.next_start if self._passes.has_workers else self._row) // self._step_rows

    def state_dict(self, step: int | None = None) -> State:
        """Return the place after the last batch, or after so many steps of this epoch. It is JSON."""
        if step is None and self._passes.has_workers:
            raise SettingsError(
                "A DataLoader's workers read ahead, so the loader cannot tell which batch was trained on last. "
                "Call `state_dict(step)` with the number of steps done in this epoch."
            )
        if step is not None and not 0 <= step <= len(self):
            raise SettingsError(f"An epoch has {len(self):,} steps, so {step:,} of them cannot be done.")
        row = self._row if step is None else step * self._step_rows + self._passes.start % self._step_rows
        return {"dataset": self._dataset.content, "row": row}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to a saved place. The next pass starts there, and those after it at the first row."""
        if state.get("dataset") != self._dataset.content:
            raise SettingsError(
                f"This state was saved for other data than {self._dataset.path} now holds, so its place means nothing "
                "there. Use the dataset and split that the run began with, or start from the first step."
            )
        if not 0 <= (row := int(state["row"])) <= self._dataset.rows:
            raise SettingsError(f"{self._dataset.path} has no row {row:,} to go on from.")
        self._go_to(row)

    def __iter__(self) -> Iterator[Any]:
        torch_data = sys.modules.get("torch.utils.data")
        if worker := torch_data and torch_data.get_worker_info():
            return self._in_worker(worker.id, worker.num_workers)
        return self._in_process()

    def _go_to(self, row: int) -> None:
        self._row = row
        self._passes.start_at(row)

    def _in_process(self) -> Iterator[Any]:
        self._go_to(self._passes.next_start)
        for batch in self._batches(self._row):
            self._row += self._step_rows
            # A loop may stop after `len(self)` batches, without asking for the end.
            self._passes.start_at(self._row if self._row + self._step_rows <= self._dataset.rows else 0)
            yield batch
        self._go_to(0)

    def _in_worker(self, worker: int, workers: int) -> Iterator[Any]:
        """Yield every n-th step. A DataLoader asks its workers in turn, which restores the order."""
        start = self._passes.begin(worker, workers)
        yield from self._batches(start + worker * self._step_rows, workers)
        self._passes.finish(worker)

    def _batches(self, start: int, every: int = 1) -> Iterator[Any]:
        steps = range(start, self._dataset.rows - self._step_rows + 1, self._step_rows * every)
        own = self.rank * self.batch_size
        batches = self._dataset.read(range(steps.start + own, steps.stop + own, steps.step), self.batch_size)
        return map(self.collate_fn, batches) if self.collate_fn else batches

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for an `IterableDataset` where torch is in use, since inheriting from it would make torch a must."""
        torch_data = sys.modules.get("torch.utils.data")
        return torch_data.IterableDataset if torch_data else type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)  # pickle would go by `__class__`
