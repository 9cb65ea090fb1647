"""Running the checks of `store.checks`. Each gives the problems that it finds in a partition that was just made."""

from collections.abc import Callable, Iterable, Iterator

from corpus_assets.errors import CheckError
from corpus_assets.steps import spot_checks
from corpus_assets.steps.job import Job, Task, total
from corpus_assets.steps.plans import Shape
from corpus_assets.steps.raw_text import chunk_name, located_chunks
from corpus_assets.store.checks import UNKNOWN_RATE, checks_of
from corpus_assets.store.manifests import Manifest

_SAMPLED_PARTS = 4


def verify(job: Job, manifest: Manifest) -> None:
    counts = job.computed, job.reused  # these tell of the data's own tasks
    for name in checks_of(job.partition.box):
        for problem in _CHECKS[name](job, manifest) if name != UNKNOWN_RATE else ():
            raise CheckError(name, f"{job.partition}: {problem}")
    job.computed, job.reused = counts


def _counts_add_up(job: Job, manifest: Manifest) -> Iterator[str]:
    box, counts = job.partition.box, manifest.counts
    if box == "clean_corpus":
        pieces = [piece for chunk in job.input("raw_text").parts for piece in chunk["pieces"]]
        # Under `record = "line"` each line is a record.
        least = total([piece for piece in pieces if piece["format"] == "text"], "lines")
        # A line of JSON may hold a list of texts.
        most = counts["records_read"] if any(piece["format"] == "jsonl" for piece in pieces) else total(pieces, "lines")
        pairs = [
            ("lines", min(max(counts["records_read"], least), most), counts["records_read"]),
            ("records", counts["records_read"], counts["records_kept"] + sum(counts["dropped"].values())),
        ]
    elif box == "block_shards":
        planned = job.input("packed_blocks").counts
        tokens = total(job.input("tokenized").parts, "document_stream")
        pairs = [
            ("blocks", planned["blocks"], counts["train"] + counts["valid"]),
            ("tokens", planned["tokens"] if job.branch.packing == "compact" else tokens, counts["tokens"]),
        ]
    elif box == "split_corpus":
        pairs = [
            ("records", counts["records_read"], counts["train"] + counts["valid"] + sum(counts["dropped"].values()))
        ]
    else:
        pairs = [("records", job.input("split_corpus").counts["records_kept"], counts["train"] + counts["valid"])]
    return (f"{came:,} {what} came in, and {went:,} went out." for what, came, went in pairs if came != went)


def _fits_block_size(job: Job, manifest: Manifest) -> Iterator[str]:
    limit = job.partition.size - job.branch.reserve_tokens
    too_long = [shard for shard in manifest.parts if shard["longest"] > limit]
    return (f"{shard['name']} has a block of {shard['longest']:,} tokens, over {limit:,}." for shard in too_long)


def _matches_ftfy(job: Job, manifest: Manifest) -> Iterator[str]:
    how, chunks = (job.settings.read, job.settings.clean), located_chunks(job)
    tasks = [
        Task(spot_checks.against_ftfy, (pieces, part, *how), chunk_name(pieces), 0)
        for pieces, part in zip(chunks, manifest.parts, strict=True)
    ]
    return _problems(job, _some(tasks))


def _sides_are_apart(job: Job, manifest: Manifest) -> Iterator[str]:
    keys = list(dict.fromkeys(side["split_table"] for side in manifest.parts))
    return _problems(job, [Task(spot_checks.against_the_fraction, (keys, job.settings.split), keys, 0)])


def _matches_transformers(job: Job, manifest: Manifest) -> Iterator[str]:
    shape = Shape.of(job)
    if job.partition.box == "tokenized":
        tasks = [Task(spot_checks.documents, (side, shape), side["key"], 0) for side in manifest.parts]
    elif job.branch.packing == "compact":
        tasks = [Task(spot_checks.blocks, (shard, shape), shard["key"], 0) for shard in manifest.parts]
    else:
        pairs = zip(manifest.parts, job.input("packed_blocks").parts, strict=True)
        tasks = [Task(spot_checks.document_blocks, (shard, plan, shape), shard["key"], 0) for shard, plan in pairs]
    return _problems(job, _some(tasks))


def _some(tasks: list[Task]) -> list[Task]:
    """The last is always among them, since that is where new data arrives."""
    return tasks[:: -(len(tasks) // _SAMPLED_PARTS + 1)]


def _problems(job: Job, tasks: Iterable[Task]) -> Iterator[str]:
    return (facts["problem"] for facts in job.compute(tasks) if "problem" in facts)


_CHECKS: dict[str, Callable[[Job, Manifest], Iterator[str]]] = {
    "counts_add_up": _counts_add_up,
    "fits_block_size": _fits_block_size,
    "matches_ftfy": _matches_ftfy,
    "matches_transformers": _matches_transformers,
    "sides_are_apart": _sides_are_apart,
}
