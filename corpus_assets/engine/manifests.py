"""Manifests: what each partition was last built from, and what came of it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, Literal, TypedDict, TypeVar, cast

import xxhash

from corpus_assets.engine.step import AnyStep, M, Partition, Step
from corpus_assets.storage import Store, digest

SplitName = Literal["train", "valid"]
SPLITS: tuple[SplitName, ...] = ("train", "valid")
_FOLDER = "store/manifests"

T = TypeVar("T")
Part = TypeVar("Part", bound=Mapping[str, Any], covariant=True)
Counts = TypeVar("Counts", bound=Mapping[str, Any], covariant=True)
About = TypeVar("About", bound=Mapping[str, Any], covariant=True)


class Empty(TypedDict):
    pass


class Holding(TypedDict):
    """What a partition holds of one source. See `engine.holdings`."""

    files: str  # the key of the list of raw files that it was made from
    rules: list[str]  # a hash of each rule that had taken text out


@dataclass(frozen=True)
class Manifest(Generic[Part, Counts, About]):
    """One built partition. Each step declares the shapes of its `parts`, `counts` and `about` as TypedDicts."""

    partition: Partition
    parts: Sequence[Part]  # what later steps read, such as one entry for each chunk
    counts: Counts  # for `status` and for Dagster's metadata
    about: About  # for cards, the report and `trace`; a change in it makes nothing stale
    fingerprint: str = ""  # a hash of the cache key and the inputs
    cache_key: str = ""
    inputs: dict[str, str] = field(default_factory=dict)  # the version of each input, by the name of its step
    keys: list[str] = field(default_factory=list)  # the tasks whose files it needs
    made_ns: int = 0
    compared: dict[str, int] = field(default_factory=dict)  # how much each check that it passed has compared
    holdings: dict[str, Holding] = field(default_factory=dict)  # by source

    @cached_property
    def version(self) -> str:
        return digest(self.parts)

    @property
    def folder(self) -> str:
        return self.partition.folder

    @property
    def files(self) -> dict[str, str]:
        """The stored file behind each name in the folder of a published partition."""
        return {part["name"]: part["file"] for part in self.parts}

    def is_intact(self, store: Store) -> bool:
        return all(store.each(lambda key: store.task_result(key) is not None, self.keys))

    def is_published(self, store: Store) -> bool:
        return not self.folder or store.is_published(self.folder, self.files)


AnyManifest = Manifest[Any, Any, Any]


def narrow(values: Mapping[str, Any], shape: type[T]) -> T:
    """Return only those keys of a task's result that a TypedDict declares."""
    return cast(T, {name: value for name, value in values.items() if name in shape.__annotations__})


class Manifests:
    """The manifests in a store. An unchanged file is parsed only once, so a reader must not alter what it gets."""

    def __init__(self, store: Store, steps: Sequence[AnyStep]) -> None:
        self._store, self._steps = store, {step.name: step for step in steps}
        self._parsed: dict[str, tuple[int, AnyManifest | None]] = {}

    def get(self, partition: Partition) -> AnyManifest | None:
        return self._read(manifest_path(partition))

    def of(self, kind: type[Step[M]]) -> Iterator[M]:
        """Yield the manifests of all steps of this class, even of those that the settings no longer ask for."""
        names = [name for name in self._store.names(_FOLDER) if isinstance(self._steps.get(name.split("/")[0]), kind)]
        found: list[Any] = self._store.each(self._read, (f"{_FOLDER}/{name}" for name in names))
        return filter(None, found)

    def put(self, manifest: AnyManifest) -> None:
        one = manifest.partition
        stored = {
            "partition": {"box": one.step.name, "source": one.source, "branch": one.branch, "size": one.size},
            **{name: getattr(manifest, name) for name in ("fingerprint", "keys", "parts", "counts", "inputs")},
            "recipe": manifest.cache_key,
            "made_ns": manifest.made_ns,
            "folder": manifest.folder,
            "holdings": manifest.holdings,
            "about": manifest.about | {"compared": manifest.compared},
        }
        self._store.write_json(manifest_path(one), stored)

    def remove(self, partition: Partition) -> None:
        self._store.delete(manifest_path(partition))

    def remove_unknown(self) -> None:
        """Remove the manifests of steps that are no longer in the pipeline."""
        for name in self._store.names(_FOLDER):
            if name.split("/")[0] not in self._steps:
                self._store.delete(f"{_FOLDER}/{name}")

    def _read(self, path: str) -> AnyManifest | None:
        data = self._store.read(path) or b""
        if (found := self._parsed.get(path)) is None or found[0] != xxhash.xxh3_128_intdigest(data):
            found = self._parsed[path] = xxhash.xxh3_128_intdigest(data), self._parse(data)
        return found[1]

    def _parse(self, data: bytes) -> AnyManifest | None:
        try:
            stored = json.loads(data)
        except ValueError:
            return None
        one = stored["partition"]
        return Manifest(
            Partition(self._steps[one["box"]], one["source"], one["branch"], one["size"]),
            cache_key=stored["recipe"],
            holdings=stored.get("holdings", {}),
            compared=stored["about"].pop("compared", {}),
            **{name: stored[name] for name in ("fingerprint", "keys", "parts", "counts", "inputs", "made_ns", "about")},
        )


def manifest_path(partition: Partition) -> str:
    blocks = () if partition.mix else (partition.branch, partition.size)  # a mix of other blocks replaces the old one
    return f"{_FOLDER}/{partition.step.name}/{digest(partition.source, *blocks)}.json"
