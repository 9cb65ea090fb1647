"""Manifests: what each partition was last built from, and what came of it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Generic, Literal, TypedDict, TypeVar, cast

import xxhash

from corpus_assets.engine.partitions import Partition
from corpus_assets.engine.step import AnyStep, M, Step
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
    rows: int = 0  # in its tables
    fingerprint: str = ""  # a hash of the cache key and the inputs
    cache_key: str = ""
    inputs: dict[str, str] = field(default_factory=dict)  # the version of each input, by its `input_name`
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

    def was_made_from(self, above: "AnyManifest") -> bool:
        return self.inputs.get(input_name(self.partition, above.partition)) == above.version

    def is_intact(self, store: Store) -> bool:
        return all(store.each(lambda key: store.task_result(key) is not None, self.keys))

    def is_published(self, store: Store) -> bool:
        return not self.folder or store.is_published(self.folder, self.files)


AnyManifest = Manifest[Any, Any, Any]


def input_name(reader: Partition, above: Partition) -> str:
    """Return the name of an input: that of its step, and its source if that is not the reader's own."""
    return above.step.name if above.source == reader.source else f"{above.step.name}/{above.source}"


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
        partition = manifest.partition
        stored = {member.name: getattr(manifest, member.name) for member in fields(manifest)}
        stored["partition"] = vars(partition) | {"step": partition.step.name}
        self._store.write_json(manifest_path(partition), stored)

    def remove(self, partition: Partition) -> None:
        self._store.delete(manifest_path(partition))

    def remove_unknown(self) -> None:
        """Remove the manifests of steps that are no longer in the pipeline."""
        for name in self._store.names(_FOLDER):
            if name.split("/")[0] not in self._steps:
                self._store.delete(f"{_FOLDER}/{name}")

    def _read(self, path: str) -> AnyManifest | None:
        data = self._store.read(path) or b""
        content, known = xxhash.xxh3_128_intdigest(data), self._parsed.get(path)
        if known is None or known[0] != content:
            known = self._parsed[path] = content, self._parse(data)
        return known[1]

    def _parse(self, data: bytes) -> AnyManifest | None:
        try:
            stored = json.loads(data)
        except ValueError:
            return None
        partition = stored.pop("partition")
        partition["step"] = self._steps[partition["step"]]
        return Manifest(Partition(**partition), **stored)


def manifest_path(partition: Partition) -> str:
    # A dataset with a name keeps its place when it is made from other blocks, and so replaces its earlier self.
    blocks = () if partition.name else (partition.branch, partition.size)
    return f"{_FOLDER}/{partition.step.name}/{digest(partition.subject, *blocks)}.json"
