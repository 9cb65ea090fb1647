"""What a loader must do inside a DataLoader that accelerate has prepared, as transformers' Trainer does to its own."""

from typing import Any

from corpus_assets.errors import SettingsError
from corpus_assets.prepared import is_dispatching, prepared_dataloader, process_count

LOOP_OVER_IT = (
    "Make the Loader with `rank=accelerator.process_index` and `world_size=accelerator.num_processes`, and loop over "
    "it, or over a DataLoader of it, without `accelerator.prepare`. See docs/reference.md."
)


def batches_ahead(loader: Any, is_validation: bool) -> int:
    """Return how many batches accelerate takes before the loop needs them. Refuse a DataLoader that would lose rows."""
    prepared = prepared_dataloader()
    if prepared is None or loader not in (prepared.dataset, getattr(prepared.dataset, "dataset", None)):
        return 0
    if prepared.batch_size is not None:
        raise SettingsError(
            "A Loader gives whole batches, and this DataLoader would batch them again. Give it `batch_size=None`. "
            "For transformers' Trainer, override `get_train_dataloader` to return such a one: see docs/reference.md."
        )
    # Workers read ahead by any amount, and torchdata takes the state before it reads ahead.
    has_own_state = prepared.num_workers or prepared.use_stateful_dataloader
    if process_count() == 1:
        return 0 if has_own_state else 1
    deals_in_turn = is_dispatching() and not prepared.submesh_tp  # under tensor parallelism, all get the same batch
    if loader.world_size > 1 or is_validation or has_own_state or not deals_in_turn:
        raise SettingsError(
            f"accelerate would deal this Loader's batches again, and lose or repeat rows. {LOOP_OVER_IT}"
        )
    return process_count()
