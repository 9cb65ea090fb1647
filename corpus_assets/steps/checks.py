"""Running the checks of `store.checks` on a partition that was just made.

Each yields facts: a `problem`, or how many rows it `compared`.
"""

from collections.abc import Callable, Iterable, Iterator

from corpus_assets.errors import CheckError
from corpus_assets.steps import samples, spot_checks
from corpus_assets.steps.job import Job, Task, total
from corpus_assets.steps.plans import Shape
from corpus_assets.steps.raw_text import chunk_name, located_chunks
from corpus_assets.steps.reference import compare, reference_process
from corpus_assets.store.checks import UNKNOWN_RATE, checks_of
from corpus_assets.store.chunks import Facts
from corpus_assets.store.manifests import SPLITS, Manifest

_SAMPLED_PARTS = 4


def verify(job: Job, manifest: Manifest) -> None:
    """Raise a `CheckError`, or note in the manifest how much each check compared."""
    counts = job.computed, job.reused  # these tell of the data's own tasks
    for name in (name for name in checks_of(job.partition.box) if name != UNKNOWN_RATE):
        results = [*_CHECKS[name](job, manifest)]
        if problem := next((result["problem"] for result in results if "problem" in result), None):
            raise CheckError(name, f"{job.partition}: {problem}")
        manifest.about.setdefault("compared", {})[name] = total(results, "compared")
    job.computed, job.reused = counts


def _counts_add_up(job: Job, manifest: Manifest) -> Iterator[Facts]:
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
    for what, came, went in pairs:
        yield {"problem": f"{came:,} {what} came in, and {went:,} went out."} if came != went else {"compared": 1}


def _fits_block_size(job: Job, manifest: Manifest) -> Iterator[Facts]:
    limit = job.partition.size - job.branch.reserve_tokens
    for shard in manifest.parts:
        problem = f"{shard['name']} has a block of {shard['longest']:,} tokens, over {limit:,}."
        yield {"problem": problem} if shard["longest"] > limit else {"compared": shard["rows"]}


def _matches_ftfy(job: Job, manifest: Manifest) -> Iterable[Facts]:
    how, chunks = (job.settings.read, job.settings.clean, job.is_suspect), located_chunks(job)
    tasks = [
        Task(spot_checks.against_ftfy, (pieces, part, *how), [chunk_name(pieces), job.is_suspect], 0)
        for pieces, part in zip(chunks, manifest.parts, strict=True)
    ]
    return job.compute(_some(job, tasks))


def _sides_are_apart(job: Job, manifest: Manifest) -> Iterable[Facts]:
    """Compare a source's sides with each other, and with the sources that [split] puts on the other side whole.

    Two sources that are split by hash need no comparing: a text has one hash.
    """
    split = job.corpus.settings.split
    signed = job.corpus.signed_before(job.partition.source) if job.corpus.settings.finds_duplicates else {}
    own = {name: [side for side in manifest.parts if side["split"] == name] for name in SPLITS}
    named = {
        name: [chunk for other in signed if other in getattr(split, name) for chunk in signed[other].parts]
        for name in SPLITS
    }

    def hashed(function: Callable[..., Facts], parts: list[Facts]) -> list[str]:
        return [facts["key"] for facts in job.compute(Task(function, (part,), part, 0) for part in parts)]

    ours, theirs = spot_checks.hash_side, spot_checks.hash_signed
    pairs = [
        (hashed(of_train, train), hashed(of_valid, valid))
        for of_train, train, of_valid, valid in [
            (ours, own["train"], ours, own["valid"]),
            (ours, own["train"], theirs, named["valid"]),
            (theirs, named["train"], ours, own["valid"]),
        ]
        if train and valid
    ]
    return job.compute([Task(spot_checks.on_both_sides, (pairs,), pairs, 0)] if pairs else [])


def _matches_transformers(job: Job, manifest: Manifest) -> Iterable[Facts]:
    how = Shape.of(job), job.is_suspect
    function: Callable[..., Facts]
    parts: list[tuple[Facts, ...]]
    if job.partition.box == "tokenized":
        function, parts = samples.of_documents, [(side,) for side in manifest.parts]
    elif job.branch.packing == "compact":
        function, parts = samples.of_compact_blocks, [(shard,) for shard in manifest.parts]
    else:
        function, parts = (
            samples.of_document_blocks,
            [*zip(manifest.parts, job.input("packed_blocks").parts, strict=True)],
        )
    tasks = [Task(function, (*part, *how), [part[0]["key"], job.is_suspect], 0) for part in parts]
    files = [facts["file"] for facts in job.compute(_some(job, tasks))]
    arguments = files, job.corpus.tokenizers.original(job.branch), job.branch, job.profile
    return job.compute([Task(compare, arguments, files, 0)] if files else [], reference_process())


def _some(job: Job, tasks: list[Task]) -> list[Task]:
    """The last is always among them, since that is where new data arrives."""
    return tasks if job.is_suspect else tasks[:: -(len(tasks) // _SAMPLED_PARTS + 1)]


_CHECKS: dict[str, Callable[[Job, Manifest], Iterable[Facts]]] = {
    "counts_add_up": _counts_add_up,
    "fits_block_size": _fits_block_size,
    "matches_ftfy": _matches_ftfy,
    "matches_transformers": _matches_transformers,
    "sides_are_apart": _sides_are_apart,
}
