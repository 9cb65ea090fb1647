"""The engine: it finds what is stale, runs steps as cached tasks, and keeps their manifests. It names no step."""

from corpus_assets.engine.context import StepContext, StoredFile, Task, TaskResult, bind
from corpus_assets.engine.corpus import Corpus
from corpus_assets.engine.listing import Listing, RawFile
from corpus_assets.engine.manifests import SPLITS, AnyManifest, Empty, Manifest, SplitName, narrow
from corpus_assets.engine.step import AnyStep, Check, CheckResult, Dep, Partition, Row, Scope, SoftCheck, Step
from corpus_assets.engine.traits import TokenizerTraits

__all__ = [
    "SPLITS", "AnyManifest", "AnyStep", "Check", "CheckResult", "Corpus", "Dep", "Empty", "Listing", "Manifest",
    "Partition", "RawFile", "Row", "Scope", "SoftCheck", "SplitName", "Step", "StepContext", "StoredFile", "Task",
    "TaskResult", "TokenizerTraits", "bind", "narrow",
]  # fmt: skip
