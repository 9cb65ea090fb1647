"""The engine: it finds what is stale, runs steps as cached tasks, and keeps their manifests. It names no step."""

from corpus_assets.engine.context import StepContext, StoredFile, Task, TaskResult, bind
from corpus_assets.engine.corpus import Corpus
from corpus_assets.engine.listing import Listing, RawFile
from corpus_assets.engine.manifests import SPLITS, AnyManifest, Empty, Manifest, SplitName, narrow
from corpus_assets.engine.partitions import BY_BLOCK_SIZE, BY_SOURCE, BY_TOKENIZER, Dep, Input, Partition, Scope
from corpus_assets.engine.step import AnyStep, Check, CheckResult, Column, Preview, Row, SoftCheck, Step, sample_of
from corpus_assets.engine.traits import TokenizerTraits

__all__ = [
    "BY_BLOCK_SIZE", "BY_SOURCE", "BY_TOKENIZER", "SPLITS", "AnyManifest", "AnyStep", "Check", "CheckResult", "Column",
    "Corpus", "Dep", "Empty", "Input", "Listing", "Manifest", "Partition", "Preview", "RawFile", "Row", "Scope",
    "SoftCheck", "SplitName", "Step", "StepContext", "StoredFile", "Task", "TaskResult", "TokenizerTraits", "bind",
    "narrow", "sample_of",
]  # fmt: skip
