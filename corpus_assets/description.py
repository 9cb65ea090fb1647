"""dataset.json, which stands beside each card and tells programs what the dataset holds. The card is for people."""

import json
from typing import Any, NotRequired, TypedDict

DESCRIPTION = "dataset.json"
SNAPSHOT = "snapshot.json"  # beside it, in a frozen dataset
MADE_WITH = "corpus-assets"
PAGED = "p"  # begins the `content` of shards whose pages can be read alone


class ShardEntry(TypedDict):
    path: str  # from the dataset's folder
    source: str | None  # None in a mix
    split: str  # "train" or "validation"
    rows: NotRequired[int]  # a dataset that has only a card tells none of these three
    bytes: NotRequired[int]
    xxh3_128: NotRequired[str]
    tokens: NotRequired[int]  # in a mix


class StageEntry(TypedDict):
    first_row: int
    tokens: int
    order: str  # two mixes in which a row lies in a stage of this hash have the same rows up to that one


class Description(TypedDict):
    made_with: str
    dataset: str
    columns: dict[str, str]
    tokenizer: NotRequired[dict[str, Any]]
    settings: NotRequired[str]  # a hash of those that the card lists
    content: str  # a hash of the shards' hashes, by which a loader's state knows its dataset
    sources: dict[str, str]  # and such a hash for each source's shards
    notes: list[str]  # the other files that a build wrote beside this one
    shards: list[ShardEntry]  # in the order of the rows
    stages: NotRequired[list[StageEntry]]  # of the train split of a mix; one without stages has one


def parse_description(data: bytes | None) -> Description | None:
    """Return what a dataset.json says, unless it is missing, damaged, or a file of the user's."""
    try:
        description: Description = json.loads(data or b"")
        return description if description["made_with"] == MADE_WITH else None
    except (ValueError, KeyError, TypeError):
        return None
