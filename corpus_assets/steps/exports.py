"""What the exports share: a file of each split's documents, end to end."""

from corpus_assets.stages.export import write_tokens
from corpus_assets.stages.profile import Profile
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.streams import tokens_of_documents
from corpus_assets.store.chunks import Facts
from corpus_assets.store.manifests import Manifest
from corpus_assets.store.verify import content_digest


def export(job: Job, dtype: str, files: dict[str, Task]) -> Manifest:
    """Each task makes the file of that name."""
    sides = job.input("tokenized").parts
    parts = [facts | {"name": name} for name, facts in zip(files, job.compute(files.values()), strict=True)]
    counts = {"documents": total(sides, "documents"), "tokens": total(sides, "document_stream"), "dtype": dtype}
    return job.finish(parts, counts, folder=job.partition.folder)


def write_bin(output: Output, sides: list[Facts], profile: Profile, dtype: str) -> Facts:
    with output.file(name := f"{output.key}.bin") as file:
        write_tokens(file, (tokens_of_documents(output.store, side, profile) for side in sides), dtype)
        return {"file": name, "digest": content_digest(file)}
