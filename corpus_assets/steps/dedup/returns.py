"""Noticing the copies that come back, as when their original is withdrawn. Whoever withdrew it may want them gone too.

A document is known by its file and its text, since its line and its chunk may have moved.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from corpus_assets.engine import StepContext, Task, TaskResult, bind
from corpus_assets.lazy import lazy
from corpus_assets.steps.base.checks import earlier
from corpus_assets.steps.base.drop import DropManifest, Returned
from corpus_assets.steps.base.text import Slices
from corpus_assets.steps.clean.step import CleanCorpus

if TYPE_CHECKING:
    from corpus_assets.steps.dedup import returns_tasks
else:
    returns_tasks = lazy("corpus_assets.steps.dedup.returns_tasks")


class JudgedChunk(NamedTuple):
    text: str  # the key of its table of text
    drop_list: str
    slices: Slices


class Returns(TaskResult):
    files: list[Returned]


def note_returns(context: StepContext, manifest: DropManifest, signed: Sequence[str]) -> None:
    """Compare new drop lists with the last build's. `signed` has each chunk's table of the judged documents."""
    origins = manifest.about["origins"] = earlier(context, CleanCorpus).about["origins"]
    before: DropManifest | None = context.corpus.manifests.get(context.partition)
    if not (before and before.counts["records_dropped"] and before.cache_key == manifest.cache_key):
        return
    if before.about["text"] == manifest.about["text"]:  # files may have been renamed since
        old = _chunks(before, origins)
    else:
        old = _chunks(before, before.about.get("origins", []))
    new = _chunks(manifest, origins)
    gone = [chunk for identity, chunk in old.items() if identity not in new]
    fresh = [(chunk, key) for (identity, chunk), key in zip(new.items(), signed, strict=True) if identity not in old]
    if not (gone and fresh):
        return
    (found,) = context.compute([Task("compare_builds", bind(returns_tasks.find_returns, gone, fresh), [gone, fresh])])
    if found["files"]:
        manifest.about["came_back"] = found["files"]
        manifest.counts["tally"]["copies_came_back"] = sum(file["documents"] for file in found["files"])


def _chunks(manifest: DropManifest, origins: list[Slices]) -> dict[object, JudgedChunk]:
    """Return the chunks, by all that tells whether one has changed."""
    chunks = zip(manifest.about["text"], manifest.about["tables"], origins, manifest.parts, strict=False)
    return {
        (text, part["content"], *map(tuple, slices)): JudgedChunk(text, drop_list, slices)
        for text, drop_list, slices, part in chunks
    }
