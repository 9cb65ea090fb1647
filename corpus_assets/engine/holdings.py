"""Whose text each partition holds, and which of it the user has taken out since.

A manifest notes the raw files that it was made from. A published one also notes the rules that had taken text out by
then. A file that is gone, or a rule that is new, is a *leftover* in that partition.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

from corpus_assets.engine.corpus import Corpus
from corpus_assets.engine.manifests import AnyManifest, Holding
from corpus_assets.engine.step import Partition
from corpus_assets.errors import some_of
from corpus_assets.storage import Store, digest

_LISTS = "store/files"


@dataclass(frozen=True)
class Leftover:
    what: str  # it goes on from "The dataset has"
    cause: str  # the source that changed
    is_deleted: bool = False  # from RAW, so that the cache must not keep it either


class Holdings:
    """It remembers what it has looked up, so make a new one after anything is built."""

    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._list_key = cache(self._store_list)
        self._deleted = cache(self._find_deleted)
        self._rules = cache(self._find_rules)
        self._is_read = cache(lambda partition: not corpus.stale([partition], thorough=False))

    def of(self, partition: Partition) -> dict[str, Holding]:
        """Return, by source, what a partition holds if it is made from its inputs as they are now."""
        corpus, source = self._corpus, partition.source
        if partition.mix:
            inputs = map(corpus.manifest, corpus.upstream(partition))
            return {name: holding for manifest in inputs for name, holding in manifest.holdings.items()}
        return {source: Holding(files=self._list_key(source), rules=sorted(self._rules(source)))}

    def refresh(self, current: Iterable[Partition]) -> None:
        """Renew the notes of up-to-date partitions. A deleted file or a new rule may have changed nothing in them."""
        for partition in current:
            manifest, holdings = self._corpus.manifest(partition), self.of(partition)
            if manifest.holdings != holdings:
                self._corpus.manifests.put(replace(manifest, holdings=holdings))

    def leftovers(self, manifest: AnyManifest) -> list[Leftover]:
        found: list[Leftover] = []
        for source, holding in manifest.holdings.items():
            if source not in self._corpus.listing.sources:
                found.append(Leftover(f"text of the deleted source {source!r}", source, is_deleted=True))
                continue
            found += self._deleted(source, holding["files"])
            if manifest.folder:
                found += [leftover for rule, leftover in self._rules(source).items() if rule not in holding["rules"]]
        return [*dict.fromkeys(found)]

    def _store_list(self, source: str) -> str:
        return store_file_list(self._corpus.store, (file.name for file in self._corpus.listing.sources[source]))

    def _find_deleted(self, source: str, key: str) -> list[Leftover]:
        names = self._corpus.store.read_json(f"{_LISTS}/{key}.json")
        if names is None:
            return [Leftover(f"text of files of {source!r} that may have been deleted", source, is_deleted=True)]
        deleted = sorted({*names} - {file.name for file in self._corpus.listing.sources[source]})
        what = f"text of the deleted {'file' if len(deleted) == 1 else 'files'} {some_of(deleted)}"
        return [Leftover(what, source, is_deleted=True)] if deleted else []

    def _find_rules(self, source: str) -> dict[str, Leftover]:
        """Return the hash of each rule that takes text out of a source, with what is left where it was not applied."""
        rules = {
            rule: Leftover(f"files from before {setting} was as it is now", source)
            for setting, rule in removal_rules(self._corpus, source)
        }
        for step in self._corpus.graph.enabled(""):
            for held_out in self._corpus.awaited(Partition(step, source)):
                name = held_out.source
                leftover = Leftover(f"train data that was not kept apart from {name!r} as it is now", name)
                rules[digest("held out", name)] = leftover
                if self._is_read(held_out):  # until then, validation has its earlier texts
                    rules[digest("held out", name, self._corpus.listing.signatures[name])] = leftover
        return rules


def removal_rules(corpus: Corpus, source: str) -> Iterator[tuple[str, str]]:
    """Yield the name of the setting and a hash, for each rule in the settings that takes text out of a source."""
    settings = corpus.settings.of(source)
    for step in corpus.graph.enabled(""):
        for setting, rules in step.takes_out(settings).items():
            yield from ((setting, digest(setting, rule)) for rule in rules)


def store_file_list(store: Store, names: Iterable[str]) -> str:
    """Store the names of some raw files once, for all manifests to refer to, and return their key."""
    listed = sorted({*names})
    key = digest(listed)
    store.write_json(f"{_LISTS}/{key}.json", listed)
    return key


def delete_unused_file_lists(store: Store, manifests: Iterable[AnyManifest]) -> None:
    used = {f"{holding['files']}.json" for manifest in manifests for holding in manifest.holdings.values()}
    for name in {*store.names(_LISTS)} - used:
        store.delete(f"{_LISTS}/{name}")
