"""A loader's saved place, and whether it holds in a dataset."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict

from corpus_assets.errors import SettingsError
from corpus_assets.loader.dataset import Dataset


class State(TypedDict):
    dataset: str  # names the content, wherever it lies
    row: int  # the first of the next step
    # These two let a run go on in a mix that has changed only after its place.
    order: NotRequired[str]  # names the rows that are done
    ended_at: NotRequired[int]  # the rows that the last pass took, if that is over and no other has begun
    # torchdata keeps a state for each worker. It holds only while the steps are dealt to the workers in the same way.
    workers: NotRequired[int]
    step_rows: NotRequired[int]


def with_order(state: State, dataset: Dataset, ended_at: int) -> State:
    """Return the state with what a changed mix needs to know its place."""
    if dataset.stages:
        if ended_at:
            state["ended_at"] = ended_at
        state["order"] = dataset.stages[dataset.stage_of(rows_done(state) - 1)]["order"]
    return state


def rows_done(state: Mapping[str, Any]) -> int:
    """Return how many rows a state has behind it. A worker's next step comes after those of the other workers."""
    ahead = (state.get("workers", 1) - 1) * state.get("step_rows", 0)
    return int(state.get("ended_at", state["row"] - ahead))


def require_same_rows(state: Mapping[str, Any], dataset: Dataset) -> None:
    """Refuse a state that was saved for other content, unless the rows that it has behind it are the same here."""
    orders = [stage["order"] for stage in dataset.stages]
    if state.get("order") not in orders:
        plan = " A mix may change only after that place: see docs/reference.md#stages." if orders else ""
        raise SettingsError(
            f"This state was saved for other data than {dataset.path} now holds, so its place means nothing "
            f"there. Use the dataset and split that the run began with, or start from the first step.{plan}"
        )
    stage, done = orders.index(state["order"]), rows_done(state)
    end = [*(later["first_row"] for later in dataset.stages[1:]), dataset.rows][stage]
    if done > end:
        raise SettingsError(
            f"This state was saved for other data than {dataset.path} now holds: it has done {done:,} rows, and its "
            f"stage, {stage + 1}, now ends after {end:,}. Raise the `tokens` of that stage."
        )
