"""What the train split of a mix takes from its sources, and the tables that show it."""

from typing import NamedTuple, NotRequired, TypedDict


class SourceShare(TypedDict):
    source: str
    available: int  # tokens
    taken: int
    share: float
    epochs: float  # by the end of the mix or the stage


class StageShares(TypedDict):
    first_row: int
    shares: list[SourceShare]


class MixShares(TypedDict):
    shares: NotRequired[list[SourceShare]]  # of the whole
    stages: NotRequired[list[StageShares]]  # a mix without stages has one


class Table(NamedTuple):
    titles: list[str]
    rows: list[list[str]]


def shares_tables(mix: MixShares) -> dict[str, Table]:
    """Return the table of a mix's `shares`, and that of its `stages` if it has several."""
    titles = ["source", "tokens available", "tokens taken", "share", "epochs"]
    rows = [[share["source"], f"{share['available']:,}", *_taken(share)] for share in mix["shares"]]
    tables = {"shares": Table(titles, rows)}
    if len(stages := mix.get("stages", [])) > 1:
        titles = ["stage", "first row", "source", "tokens taken", "share", "epochs so far"]
        rows = [
            [str(number), f"{stage['first_row']:,}", share["source"], *_taken(share)]
            for number, stage in enumerate(stages, 1)
            for share in stage["shares"]
        ]
        tables["stages"] = Table(titles, rows)
    return tables


def _taken(share: SourceShare) -> list[str]:
    return [f"{share['taken']:,}", f"{share['share']:.2%}", f"{share['epochs']:.2f}"]
