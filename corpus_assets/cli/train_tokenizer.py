"""`corpus-assets train-tokenizer`."""

import json
import math
import signal
from pathlib import Path
from typing import NamedTuple

import tomli_w

from corpus_assets.arrays import Ragged
from corpus_assets.cli.build import built_text
from corpus_assets.cli.summary import console, errors, print_left_out, print_table
from corpus_assets.config import Settings
from corpus_assets.config.branch import branch_name
from corpus_assets.config.locations import absolute_path, absolute_tokenizer
from corpus_assets.engine import Corpus, SplitName
from corpus_assets.errors import NoRecordsError, SettingsError
from corpus_assets.inspection.own_folder import require_own_folder
from corpus_assets.inspection.status import status
from corpus_assets.request import Request
from corpus_assets.steps.split.step import SplitCorpus
from corpus_assets.vocabulary.folder import load_like, require_unused, require_writable, write_folder
from corpus_assets.vocabulary.sample import (
    Chunks,
    Sample,
    rates_by_mix,
    rates_by_size,
    sizes_of,
    take_sample,
    with_few_words,
)
from corpus_assets.vocabulary.training import Fit, fit_of, train

_DISTINCT_WORDS = 1 / 5  # of the size of the sample. A trainer takes 75 to 200 bytes of memory for each of their bytes.
_VALIDATION_BYTES, _LEAST_OF_A_SOURCE = 5_000_000, 100_000


class Sampling(NamedTuple):
    mix: str | None
    megabytes: float
    seed: int


def train_tokenizer(request: Request, folder: str, like_name: str, size: int, sampling: Sampling) -> None:
    path = absolute_path(Path(), folder)
    _check(request.settings(), folder, path, sampling)
    like = load_like(absolute_tokenizer(Path(), like_name))
    with built_text(request) as corpus:
        print_left_out(status(corpus, thorough=False))
        sample, validation = _sample(corpus, sampling), _validation(corpus)
    sampled = sample.bytes_by_source([*corpus.listing.sources])

    slow = " A Unigram takes some minutes." if like.spec["model"]["type"] == "Unigram" else ""
    errors.print(f"Training on {sum(sampled.values()) / 1e6:,.1f} MB.{slow}")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would wait for the trainer to end
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    tokenizer = train(like.spec, like.chat_templates, sample.texts, size)
    definition = tokenizer.to_str(pretty=True)
    write_folder(path, like.files | {"tokenizer.json": definition})

    fits = [fit_of(spec, validation) for spec in (like.spec, json.loads(definition))]
    console.print("Bytes per token, on validation:")
    print_table(
        ["source", "MB learned from", like_name, folder],
        [
            [source, f"{part / 1e6:,.2f}", *(_shown(fit.get(source)) for fit in fits)]
            for source, part in sampled.items()
        ],
    )
    entries = tokenizer.get_vocab_size()
    fewer = f", since the sample has too few words for {size:,}" if entries < size else ""
    console.print(f"{folder} has {entries:,} entries{fewer}. To build with it, put this in corpus.toml:\n")
    console.print(_table_for(path, request.config.parent if request.config else Path.cwd()), style="bold")


def _check(settings: Settings, folder: str, path: Path, sampling: Sampling) -> None:
    if "://" in folder:
        raise SettingsError("transformers loads a tokenizer from a folder on this machine, so name one.")
    require_own_folder(settings, path, "tokenizer")
    require_unused(path)
    require_writable(path)
    if math.isnan(sampling.megabytes):
        raise SettingsError("--sample-mb must be a number.")
    if sampling.mix is not None and sampling.mix not in settings.mix:
        raise SettingsError(
            f"There is no mix {sampling.mix!r}. The settings name: {', '.join(settings.mix) or 'none'}."
        )


def _chunks(corpus: Corpus, split: SplitName) -> Chunks:
    manifests = corpus.built(SplitCorpus).items()
    return {source: [chunk for chunk in manifest.parts if chunk["split"] == split] for source, manifest in manifests}


def _sample(corpus: Corpus, sampling: Sampling) -> Sample:
    chunks, most_bytes = _chunks(corpus, "train"), round(sampling.megabytes * 1e6)
    if sampling.mix:
        mix = corpus.settings.mix[sampling.mix]
        mix.require_sources(sampling.mix, chunks)
        rates = rates_by_mix(sampling.mix, mix, sizes_of(chunks), most_bytes)
    else:
        rates = rates_by_size(sizes_of(chunks), most_bytes)
    sample = take_sample(corpus.store, chunks, rates, sampling.seed)
    if not len(sample.texts):
        raise NoRecordsError("The sample has no text. Check that the train split has some, or raise --sample-mb.")
    return with_few_words(sample, round(most_bytes * _DISTINCT_WORDS))


def _validation(corpus: Corpus) -> dict[str, Ragged]:
    chunks = _chunks(corpus, "valid")
    most_bytes = max(_VALIDATION_BYTES // len(chunks), _LEAST_OF_A_SOURCE)
    return {
        source: take_sample(corpus.store, {source: chunks[source]}, rates_by_size({source: size}, most_bytes), 0).texts
        for source, size in sizes_of(chunks).items()
    }


def _shown(fit: Fit | None) -> str:
    if not fit:
        return "no validation text"
    return f"{fit.bytes_per_token:.2f}" + (f" ({fit.unknown:.2%} unknown)" if fit.unknown else "")


def _table_for(folder: Path, beside: Path) -> str:
    name = folder.relative_to(beside) if folder.is_relative_to(beside) else folder
    return tomli_w.dumps({"tokenizers": {branch_name(folder.name): {"name": name.as_posix()}}})
