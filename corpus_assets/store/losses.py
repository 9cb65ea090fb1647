"""What a build removes or replaces of the published files, as `--dry-run` and the summary list it."""

from collections import defaultdict
from dataclasses import dataclass
from posixpath import basename, dirname
from urllib.parse import unquote

from corpus_assets.store.corpus import Corpus
from corpus_assets.store.manifests import Manifest
from corpus_assets.store.work import Work


@dataclass(frozen=True)
class Loss:
    folder: str
    verb: str
    why: str
    manifest: Manifest | None = None

    def has_happened(self, corpus: Corpus) -> bool:
        if self.verb == "removed" or not self.manifest:
            return not corpus.store.written.names(self.folder)
        now = corpus.manifests.get(self.manifest.partition)
        return bool(now and not _contents(self.manifest) <= _contents(now))


def planned_losses(corpus: Corpus, work: Work) -> list[Loss]:
    losses = [Loss(folder, "removed", why) for folder, why in work.orphans.items()]
    for verb, partitions in (("removed", work.unwanted), ("replaced", work.stale)):
        for partition, why in partitions.items():
            if (manifest := partition.folder and corpus.manifests.get(partition)) and manifest.parts:
                own = "its input changed" if why.endswith("is stale") or why.startswith("if ") else why
                reason = why if verb == "removed" else _changed_settings(corpus, manifest) or own
                losses.append(Loss(manifest.folder, verb, reason, manifest))
    return losses


def describe_losses(losses: list[Loss], tense: str) -> list[str]:
    """Return a line for each dataset or export and reason. `tense` is "is" or "would be"."""
    sources = defaultdict(list)
    for loss in losses:
        sources[dirname(loss.folder).removesuffix("/data"), loss.verb, loss.why].append(unquote(basename(loss.folder)))
    return [
        f"{top} {tense} {verb} for {', '.join(names)}: {why}." for (top, verb, why), names in sorted(sources.items())
    ]


def _changed_settings(corpus: Corpus, manifest: Manifest) -> str:
    if not (was := manifest.about.get("settings")):
        return ""
    now = corpus.card_settings(manifest.partition)
    is_known = now.get("packing") != "auto"  # or the tokenizer has yet to be loaded
    keys = [
        key for key in was | now if was.get(key) != now.get(key) and (is_known or key not in ("packing", "end_token"))
    ]
    return ", ".join(f"{key} from {was.get(key)!r} to {now.get(key)!r}" for key in keys)


def _contents(manifest: Manifest) -> set[tuple[str, object]]:
    return {(part["name"], part.get("digest", part["file"])) for part in manifest.parts}
