"""Deal the rows of a dataset to ranks and steps. The order is in the files, so a row's number is the whole state."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from operator import index
from typing import Any

from corpus_assets.errors import SettingsError
from corpus_assets.loader.dataset import Dataset
from corpus_assets.loader.passes import Passes
from corpus_assets.loader.read_ahead import LOOP_OVER_IT, batches_ahead
from corpus_assets.loader.shards import Row
from corpus_assets.loader.state import State, require_same_rows, rows_done, with_order


class Loader:
    """The batches of one rank, from a dataset of blocks on a disk or in S3.

    Step n takes the next `batch_size * world_size` rows, and rank r the r-th `batch_size` of them. A pass over the
    loader is one epoch, without a last step that is not whole. A batch is a list of dicts, with NumPy arrays for the
    ids, or what `collate_fn` makes of that list. `source` chooses the rows of one source.

        loader = Loader("out/datasets/pretrain", batch_size=8, rank=0, world_size=4)
        loader.load_state_dict(checkpoint["loader"])
        for batch in loader: ...

    A pass over the validation split always starts at the first row, and spreads all rows evenly over its batches.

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
        self._is_validation = split != "train"
        if not len(self):
            raise SettingsError(
                f"A step takes {self._step_rows:,} rows, and the {split} split of {path} has {self._dataset.rows:,}. "
                "Lower `batch_size`."
            )
        # Validation counts its place as if all its batches were full.
        self._end = len(self) * self._step_rows if self._is_validation else self._dataset.rows
        self._row, self._passes = 0, Passes()
        self._ended_at = 0  # the row at which the last whole pass ended
        self._worker_start: int | None = None  # from a worker's own state, for its next pass
        self._batches_ahead = self._next_batches_ahead = 0  # that accelerate takes, in this pass and the next

    def __len__(self) -> int:
        """Return the number of steps in a whole epoch."""
        whole_steps, rows_left = divmod(self._dataset.rows, self._step_rows)
        return whole_steps + 1 if self._is_validation and rows_left else whole_steps

    @property
    def step(self) -> int:
        """How many steps of this epoch are done. Under a DataLoader's workers, that is before the pass."""
        self._require_own_steps()
        return self._next_row // self._step_rows

    def stage(self, step: int | None = None) -> int:
        """Return the stage of a mix that the last row done lies in, from 1. `step` is as for `state_dict`."""
        if not self._dataset.stages:
            raise SettingsError("Only the whole train split of a mix has stages. If this is one, run `build`.")
        return self._dataset.stage_of(rows_done(self.state_dict(step)) - 1) + 1

    def stage_tokens(self, step: int | None = None) -> int:
        """Return the tokens of that stage that are done. As its `tokens`, they end it just here."""
        earlier = sum(stage["tokens"] for stage in self._dataset.stages[: self.stage(step) - 1])
        return self._dataset.tokens_before(rows_done(self.state_dict(step))) - earlier

    def sources(self) -> list[str]:
        """Return the sources that have rows in this split."""
        return self._dataset.sources()

    def state_dict(self, step: int | None = None) -> State:
        """Return the place after the last batch, or after so many steps of this epoch. It is JSON."""
        state = self._place(step)
        if "workers" in state:
            ended_at = self._ended_at
        elif state["row"]:
            ended_at = 0
        elif self._passes.workers_have_finished:
            ended_at = self._end_of_pass(self._passes.start, self._step_rows)
        else:
            ended_at = self._ended_at
        return with_order(state, self._dataset, ended_at)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go to a saved place. The next pass starts there, and those after it at the first row."""
        if self._is_validation and str(state.get("dataset")).endswith("/validation"):
            return  # it has no place
        has_changed = not self._dataset.has_rows_of(str(state.get("dataset")))
        if has_changed:
            require_same_rows(state, self._dataset)
        row, self._ended_at = int(state["row"]), state.get("ended_at", 0)
        # If the mix has been made longer, a pass that had ended is not over after all.
        steps_added = (self._end - self._ended_at) // self._step_rows if self._ended_at else 0
        if "workers" in state:
            self._require_same_workers(state["workers"], state["step_rows"])
            self._worker_start = row
            if steps_added > 0:
                _require_a_second_round(steps_added, state["workers"])
                self._passes.start_at(self._ended_at)  # torchdata may take it for over, and begin another
        elif not 0 <= row <= self._dataset.rows:
            raise SettingsError(f"{self._dataset.path} has no row {row:,} to go on from.")
        else:
            self._go_to(self._ended_at if has_changed and steps_added > 0 else row)

    def set_epoch(self, epoch: int) -> None:
        """accelerate calls this before each pass, which tells the loader who reads it. All epochs have one order."""
        self._next_batches_ahead = batches_ahead(self, self._is_validation)

    def __iter__(self) -> Iterator[Any]:
        """Begin a pass at once, since torchdata asks for the state before it asks for a batch."""
        worker = _worker_info()
        if worker:
            first_row = self._passes.begin(worker.id, worker.num_workers) + worker.id * self._step_rows
            if self._worker_start is None:
                self._row, self._ended_at = first_row, 0
            else:
                self._row, self._worker_start = self._worker_start, None
            return self._in_worker(worker.id, worker.num_workers)
        self._go_to(self._passes.next_start)
        self._batches_ahead, self._next_batches_ahead = self._next_batches_ahead, 0
        return self._ahead_of_the_loop() if self._batches_ahead else self._in_process()

    def _place(self, step: int | None) -> State:
        dataset, worker = self._dataset.content, _worker_info()
        if self._is_validation:
            return State(dataset=dataset, row=0)
        if step is not None:
            self._require_own_steps()
            if not 0 <= step <= len(self):
                raise SettingsError(f"An epoch has {len(self):,} steps, so {step:,} of them cannot be done.")
            return State(dataset=dataset, row=self._row_after(step))
        if worker:
            return State(dataset=dataset, row=self._row, workers=worker.num_workers, step_rows=self._step_rows)
        if self._passes.has_workers:
            raise SettingsError(
                "A DataLoader's workers read ahead, so the loader cannot tell which batch was trained on last. "
                "Pass the number of steps done in this epoch, as in `state_dict(step)` or `stage_tokens(step)`."
            )
        return State(dataset=dataset, row=self._row)

    @property
    def _next_row(self) -> int:
        return self._passes.next_start if self._passes.has_workers else self._row

    def _row_after(self, step: int) -> int:
        """Return where a step ends. A pass that was resumed from another global batch is off by part of a step."""
        in_latest_pass = self._passes.start if self._passes.has_workers else self._row or self._ended_at
        offset = (in_latest_pass if step else self._next_row) % self._step_rows
        return step * self._step_rows + offset

    def _in_process(self) -> Iterator[Any]:
        for row, batch in self._steps():
            self._done_up_to(row + self._step_rows)
            yield batch
        self._finish_pass(self._row)

    def _ahead_of_the_loop(self) -> Iterator[Any]:
        """Yield to accelerate, which takes the batches of its next step before the loop gets those of this one."""
        start, loop_rows = self._row, self._batches_ahead * self._step_rows
        for row, batch in self._steps():
            if (row - start) % loop_rows == 0:
                if row + loop_rows > self._end:
                    break  # accelerate would fill this step up with rows that it has had
                self._done_up_to(row)
            yield batch
        self._finish_pass(self._end_of_pass(start, loop_rows))

    def _in_worker(self, worker: int, workers: int) -> Iterator[Any]:
        """Yield every n-th step. A DataLoader asks its workers in turn, which restores the order."""
        for row, batch in self._steps(every=workers):
            self._row, done = row + workers * self._step_rows, row + self._step_rows
            is_last = done == self._end_of_pass(row, self._step_rows)
            self._ended_at = done if is_last else 0  # torchdata takes no state after this
            yield batch
        self._passes.finish(worker)

    def _steps(self, every: int = 1) -> Iterator[tuple[int, Any]]:
        """Return the first row of each step from here on, with this rank's batch."""
        first_rows = range(self._row, self._end - self._step_rows + 1, self._step_rows * every)
        batches = self._dataset.read(map(self._rows_of, first_rows))
        return zip(first_rows, map(self.collate_fn, batches) if self.collate_fn else batches, strict=True)

    def _rows_of(self, first_row: int) -> range:
        """Return this rank's rows in a step."""
        start = first_row + self.rank * self.batch_size
        if not self._is_validation:
            return range(start, start + self.batch_size)
        number = start // self.batch_size
        size, longer_batches = divmod(self._dataset.rows, len(self) * self.world_size)
        start = number * size + min(number, longer_batches)
        return range(start, start + size + (number < longer_batches))

    def _go_to(self, row: int) -> None:
        self._row = row
        self._passes.start_at(row)

    def _end_of_pass(self, row: int, step_rows: int) -> int:
        """Return the end of the last whole step of a pass that has a step at this row."""
        return self._end - (self._end - row) % step_rows

    def _finish_pass(self, row: int) -> None:
        self._ended_at = row
        self._go_to(0)

    def _done_up_to(self, row: int) -> None:
        self._row = row
        # A loop may stop after `len(self)` batches, without asking for the end.
        goes_on = not self._is_validation and row + self._step_rows <= self._end
        self._passes.start_at(row if goes_on else 0)

    def _require_own_steps(self) -> None:
        if self._batches_ahead > 1:
            raise SettingsError(
                "accelerate reads this Loader in one process, so its steps are not those of your loop. Count them "
                f"yourself, and call `state_dict()` with no step. Or else: {LOOP_OVER_IT}"
            )

    def _require_same_workers(self, workers: int, step_rows: int) -> None:
        worker = _worker_info()
        if not worker or (worker.num_workers, self._step_rows) != (workers, step_rows):
            raise SettingsError(
                f"This state was saved by {workers} workers, at {step_rows:,} rows a step on all ranks together. Keep "
                "both numbers, or resume from the Loader's own `state_dict(step)`, which suits any."
            )

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for an `IterableDataset` where torch is in use, since inheriting from it would make torch a must."""
        torch_data = sys.modules.get("torch.utils.data")
        return torch_data.IterableDataset if torch_data else type(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (type(self),), vars(self)  # pickle would go by `__class__`


def _require_a_second_round(steps_added: int, workers: int) -> None:
    """torchdata starts the workers of a finished pass and discards them. If they reach the end, it looks trained on."""
    if steps_added <= workers:
        raise SettingsError(
            f"This state was saved by {workers} workers at the end of a pass, and can go on only into more steps than "
            f"that. The mix gained {steps_added}. Add more rows, or resume from the Loader's own `state_dict(step)`."
        )


def _worker_info() -> Any:
    """Return what torch knows of this process if it is a DataLoader's worker, or else None."""
    torch_data = sys.modules.get("torch.utils.data")
    return torch_data.get_worker_info() if torch_data else None
