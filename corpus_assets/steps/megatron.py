"""megatron: tokens and their index, as megatron-core's IndexedDataset reads them."""

from corpus_assets.stages.export import megatron_type, write_megatron_index
from corpus_assets.stages.pack import at_most
from corpus_assets.stages.profile import Profile
from corpus_assets.steps.exports import export, write_bin
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.streams import lengths_of_documents
from corpus_assets.steps.tables import by_split
from corpus_assets.store.chunks import Facts
from corpus_assets.store.manifests import Manifest
from corpus_assets.store.verify import content_digest

_LONGEST = (1 << 31) - 1  # tokens; the index holds lengths as int32


def run(job: Job) -> Manifest:
    dtype = megatron_type(job.profile.vocabulary_size)
    files = {
        f"{sides[0]['split']}.{ending}": Task(write, (sides, job.profile, dtype), sides, total(sides, "bytes") * weight)
        for sides in by_split(job.input("tokenized").parts)
        for ending, write, weight in (("bin", write_bin, 1), ("idx", _write_index, 0))
    }
    return export(job, dtype, files)


def _write_index(output: Output, sides: list[Facts], profile: Profile, dtype: str) -> Facts:
    with output.file(name := f"{output.key}.idx") as file:
        write_megatron_index(file, lambda: at_most(lengths_of_documents(output.store, sides, profile), _LONGEST), dtype)
        return {"file": name, "digest": content_digest(file)}
