"""What the present defaults will rebuild in an OUT that was built under those of version 0.1."""

import json
from collections.abc import Iterator

from corpus_assets.config import Branch
from corpus_assets.engine import Corpus, TokenizerTraits
from corpus_assets.publish.datasets import datasets
from corpus_assets.publish.manifests import DatasetManifest
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.step import RawText
from corpus_assets.steps.split.settings import Split
from corpus_assets.steps.tokenize.freezing.end_token import TURN_ENDS


def changed_defaults(corpus: Corpus) -> list[str]:
    """Return a note for each default that differs from what was built, with the setting that keeps the old result."""
    settings, notes = corpus.settings, []
    if by_line := [
        source
        for source, manifest in corpus.built(RawText).items()
        if "read_as" not in manifest.counts  # version 0.1 did not store it
        and settings[Read].of(source).keeps_lines
        and any(one["format"] == "text" for chunk in manifest.parts for one in chunk["pieces"])
    ]:
        notes.append(
            f"The plain text of {', '.join(by_line)} was read a line to a record, and will keep its lines and be split "
            'by passages. `record = "line"` under [read] keeps the old way.'
        )
    for name, manifests in datasets(corpus).items():
        built = next((m for m in manifests if "dates" not in m.about), None)  # version 0.1 noted none
        if not built:
            continue
        was, branch = built.about["settings"], settings.tokenizers.get(built.partition.branch)
        if name == "text" and "uncurl_quotes" not in was and not settings[Clean].uncurl_quotes:
            notes.append(
                "Curly quotes were straightened, and will stay. `uncurl_quotes = true` under [clean] does as before."
            )
        if name == "text" and settings[Split].valid and was["valid_fraction"] and not settings[Split].fraction:
            notes.append(
                "Other sources gave 1% to valid, and will give none. `valid_fraction = 0.01` keeps that share."
            )
        if (
            branch
            and was["packing"] == "compact"
            and branch.stated_packing == "auto"
            and not built.about["profile"]["suffix"]
        ):
            notes.append(
                f'{name} was packed compact, and will have full blocks with end tokens. `packing = "compact"` under '
                f"[tokenizers.{built.partition.branch}] keeps the old way."
            )
        if branch and built.partition.size == min(corpus.sizes.coverage(built.partition.branch), default=0):
            notes += _of_tokenizer(corpus, built, branch)
    return notes


def _of_tokenizer(corpus: Corpus, built: DatasetManifest, branch: Branch) -> Iterator[str]:
    name, traits = built.partition.branch, TokenizerTraits(**built.about["profile"])
    try:
        spec = json.loads(corpus.tokenizers.definition(traits))
    except (OSError, ValueError):
        return
    vocabulary, keeps_case = spec["model"]["vocab"], (spec["normalizer"] or {}).get("lowercase") is False
    if keeps_case and "a" in vocabulary and "A" not in vocabulary and "do_lower_case" not in branch.options:
        yield f"{name} has no capitals, and will be lower-cased. `options.do_lower_case = false` keeps the old way."
    for token in TURN_ENDS if traits.end and branch.end_token is None and isinstance(vocabulary, dict) else ():
        if traits.end == (vocabulary.get(token),):
            yield f'{name} will close documents as its base model does. `end_token = "{token}"` keeps the old way.'
