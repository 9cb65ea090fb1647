"""What a build removes or replaces of the published files, as `--dry-run` and the summary list it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from corpus_assets.engine import AnyManifest, Corpus, Partition
from corpus_assets.engine.plan import Plan
from corpus_assets.publish.steps import DatasetStep, top_and_source


@dataclass(frozen=True)
class Loss:
    folder: str
    verb: str
    why: str
    manifest: AnyManifest | None = None


def planned_losses(corpus: Corpus, plan: Plan) -> list[Loss]:
    losses = [Loss(folder, "removed", why) for folder, why in plan.orphans.items()]
    for verb, partitions in (("removed", plan.unwanted), ("replaced", plan.stale)):
        for partition, why in partitions.items():
            if (manifest := partition.folder and corpus.manifests.get(partition)) and manifest.parts:
                own = "its input changed" if why.endswith("is stale") or why.startswith("if ") else why
                reason = why if verb == "removed" else _changed_settings(corpus, partition, manifest) or own
                losses.append(Loss(manifest.folder, verb, reason, manifest))
    return losses


def actual_losses(corpus: Corpus, planned: list[Loss]) -> Iterator[Loss]:
    """Yield what a build has in fact removed or replaced."""
    for loss in planned:
        if loss.verb == "removed" or not loss.manifest:
            if not corpus.store.written.names(loss.folder):
                yield loss
        elif rebuilt := corpus.manifests.get(loss.manifest.partition):
            if not _contents(loss.manifest) <= _contents(rebuilt):
                yield loss
        else:
            yield Loss(loss.folder, "removed", "it had text that is now taken out, and could not be built again")


def describe_losses(losses: Iterable[Loss], tense: str) -> list[str]:
    """Return a line for each dataset or export and reason. `tense` is "is" or "would be"."""
    sources: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for loss in losses:
        top, source = top_and_source(loss.folder)
        sources[top, loss.verb, loss.why] += [source] if source else []
    return [
        f"{top} {tense} {verb}{' for ' if names else ''}{', '.join(names)}: {why}."
        for (top, verb, why), names in sorted(sources.items())
    ]


def _changed_settings(corpus: Corpus, partition: Partition, manifest: AnyManifest) -> str:
    if not isinstance(step := partition.step, DatasetStep):
        return ""
    was = manifest.about["settings"]
    now = step.listed_settings(corpus, partition)
    is_known = now.get("packing") != "auto"  # or the tokenizer has yet to be loaded
    keys = [
        key for key in was | now if was.get(key) != now.get(key) and (is_known or key not in ("packing", "end_token"))
    ]
    return ", ".join(f"{key} from {was.get(key)!r} to {now.get(key)!r}" for key in keys)


def _contents(manifest: AnyManifest) -> set[tuple[str, object]]:
    return {(part["name"], part["digest"]) for part in manifest.parts}
