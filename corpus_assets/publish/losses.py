"""What a build removes or replaces of the published files, as `--dry-run` and the summary list it."""

from collections import defaultdict
from dataclasses import dataclass

from corpus_assets.engine import AnyManifest, Corpus, Partition
from corpus_assets.engine.plan import BuildPlan
from corpus_assets.publish.manifests import DatasetStep, top_and_source


@dataclass(frozen=True)
class Loss:
    folder: str
    verb: str
    why: str
    manifest: AnyManifest | None = None

    def has_happened(self, corpus: Corpus) -> bool:
        if self.verb == "removed" or not self.manifest:
            return not corpus.store.written.names(self.folder)
        now = corpus.manifests.get(self.manifest.partition)
        return bool(now and not _contents(self.manifest) <= _contents(now))


def planned_losses(corpus: Corpus, plan: BuildPlan) -> list[Loss]:
    losses = [Loss(folder, "removed", why) for folder, why in plan.orphans.items()]
    for verb, partitions in (("removed", plan.unwanted), ("replaced", plan.stale)):
        for partition, why in partitions.items():
            if (manifest := partition.folder and corpus.manifests.get(partition)) and manifest.parts:
                own = "its input changed" if why.endswith("is stale") or why.startswith("if ") else why
                reason = why if verb == "removed" else _changed_settings(corpus, partition, manifest) or own
                losses.append(Loss(manifest.folder, verb, reason, manifest))
    return losses


def describe_losses(losses: list[Loss], tense: str) -> list[str]:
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
    now = step.card_settings(corpus.settings, partition, corpus.traits(partition.branch))
    is_known = now.get("packing") != "auto"  # or the tokenizer has yet to be loaded
    keys = [
        key for key in was | now if was.get(key) != now.get(key) and (is_known or key not in ("packing", "end_token"))
    ]
    return ", ".join(f"{key} from {was.get(key)!r} to {now.get(key)!r}" for key in keys)


def _contents(manifest: AnyManifest) -> set[tuple[str, object]]:
    return {(part["name"], part.get("digest", part["file"])) for part in manifest.parts}
