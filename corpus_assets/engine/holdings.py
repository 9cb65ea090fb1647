"""Whose text each partition holds, and which of it the user has taken out since.

A manifest notes the raw files that it was made from. A published one also notes the rules that had taken text out by
then. A file that is gone, or a rule that is new, is a *leftover* in that partition. A file is known by its content, so
that it may be renamed, and each member of an archive counts as a file.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from corpus_assets.engine.corpus import Corpus
from corpus_assets.engine.manifests import AnyManifest, Holding
from corpus_assets.engine.partitions import Partition
from corpus_assets.engine.step import Content, ReadingStep
from corpus_assets.errors import some_of
from corpus_assets.storage import Store, digest

_LISTS = "store/files"


@dataclass(frozen=True)
class Leftover:
    what: str  # it goes on from "The dataset has"
    cause: str  # the source that changed


class _Lost(NamedTuple):
    """The files whose content is no longer in their source."""

    deleted: list[str]
    edited: list[str]


class Holdings:
    """It remembers what it has looked up, so make a new one after anything is built."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._reader = next(step for step in corpus.graph.steps if isinstance(step, ReadingStep))
        self._contents = cache(self._find_contents)
        self._lost = cache(self._find_lost)
        self._rules = cache(self._find_rules)
        self._is_read = cache(lambda partition: not corpus.stale([partition], thorough=False))

    def of(self, manifest: AnyManifest) -> dict[str, Holding]:
        """Return, by source, what a partition holds if it is made from its inputs as they are now."""
        corpus, partition = self._corpus, manifest.partition
        if not partition.source:
            inputs = map(corpus.manifest, corpus.upstream(partition))
            return {name: holding for above in inputs for name, holding in above.holdings.items()}
        source, step = partition.source, partition.step
        if step.deps:
            files = corpus.manifest(Partition(self._reader, source)).holdings[source]["files"]
        else:
            files = store_file_list(corpus.store, step.contents(manifest) if isinstance(step, ReadingStep) else {})
        return {source: Holding(files=files, rules=sorted(self._rules(source)))}

    def refresh(self, current: Iterable[Partition]) -> None:
        """Renew the notes of up-to-date partitions. A deleted file or a new rule may have changed nothing in them."""
        for manifest in map(self._corpus.manifest, current):
            holdings = self.of(manifest)
            if manifest.holdings != holdings:
                self._corpus.manifests.put(replace(manifest, holdings=holdings))

    def leftovers(self, manifest: AnyManifest) -> list[Leftover]:
        found: list[Leftover] = []
        for source, holding in manifest.holdings.items():
            if source not in self._corpus.listing.sources:
                found.append(Leftover(f"text of the deleted source {source!r}", source))
                continue
            lost = self._lost(source, holding["files"])
            if lost is None:
                found.append(Leftover(f"text of files of {source!r} that may have been deleted", source))
            elif lost.deleted:
                files = "file" if len(lost.deleted) == 1 else "files"
                found.append(Leftover(f"text of the deleted {files} {some_of(lost.deleted)}", source))
            if manifest.folder:
                found += [leftover for rule, leftover in self._rules(source).items() if rule not in holding["rules"]]
        return [*dict.fromkeys(found)]

    def edited_files(self, manifest: AnyManifest) -> list[str]:
        """Return the files that have changed since a partition was made from them. They may have lost text."""
        sources = manifest.holdings.keys() & self._corpus.listing.sources.keys()
        losses = (self._lost(source, manifest.holdings[source]["files"]) for source in sorted(sources))
        return [name for lost in losses if lost for name in lost.edited]

    def _find_contents(self, source: str) -> Mapping[str, Content] | None:
        """Return what a source's files hold, unless they have yet to be read."""
        reading = Partition(self._reader, source)
        return self._reader.contents(self._corpus.manifest(reading)) if self._is_read(reading) else None

    def _find_lost(self, source: str, key: str) -> _Lost | None:
        held: dict[str, Content] | None = self._corpus.store.read_json(f"{_LISTS}/{key}.json")
        if held is None:
            return None
        contents = self._contents(source)
        if contents is None:  # only the names can tell
            names = {file.name for file in self._corpus.listing.sources[source]}
            return _Lost(deleted=sorted({content["raw_file"] for content in held.values()} - names), edited=[])
        digests = _digests(contents)
        lost = {name for name, content in held.items() if content["digest"] not in digests}
        return _Lost(deleted=sorted(lost - contents.keys()), edited=sorted(lost & contents.keys()))

    def _find_rules(self, source: str) -> dict[str, Leftover]:
        """Return the hash of each rule that takes text out of a source, with what is left where it was not applied."""
        rules = {
            rule: Leftover(f"files from before {setting} was as it is now", source)
            for setting, rule in removal_rules(self._corpus, source)
        }
        for held_out in self._corpus.awaited(source):
            name = held_out.source
            leftover = Leftover(f"train data that was not kept apart from {name!r} as it is now", name)
            rules[digest("held out", name)] = leftover
            if self._is_read(held_out):  # until then, validation has its earlier texts
                rules[digest("held out", name, sorted(_digests(self._contents(name) or {})))] = leftover
        return rules


def removal_rules(corpus: Corpus, source: str) -> Iterator[tuple[str, str]]:
    """Yield the name of the setting and a hash, for each rule in the settings that takes text out of a source."""
    settings = corpus.settings_of_source(source)
    for step in corpus.graph.enabled(""):
        for setting, rules in step.takes_out(settings).items():
            yield from ((setting, digest(setting, rule)) for rule in rules)


def _digests(contents: Mapping[str, Content]) -> set[str]:
    return {content["digest"] for content in contents.values()}


def store_file_list(store: Store, contents: Mapping[str, Content]) -> str:
    """Store a list of files once, for all manifests to refer to, and return its key."""
    key = digest(contents)
    store.write_json(f"{_LISTS}/{key}.json", contents)
    return key


def delete_unused_file_lists(store: Store, manifests: Iterable[AnyManifest]) -> None:
    used = {f"{holding['files']}.json" for manifest in manifests for holding in manifest.holdings.values()}
    for name in {*store.names(_LISTS)} - used:
        store.delete(f"{_LISTS}/{name}")
