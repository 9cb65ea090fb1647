"""The floor of a build: parsing, gigatoken and the two writers, with nothing between them. Usage: RAW OUT TOKENIZER"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gigatoken
import numpy as np
import pyarrow as pa
from huggingface_hub import hf_hub_download
from pyarrow.json import ReadOptions, open_json

from corpus_assets.arrays.ragged import Ragged
from corpus_assets.parquet.write import write_parquet
from corpus_assets.steps.write.formats import write_jsonl
from corpus_resources.pool import Pool

BATCH_BYTES = 4 << 20


def convert(definition: str, out: Path, path: Path) -> None:
    tokenizer = gigatoken.Tokenizer.from_json(Path(definition).read_text("utf-8"))

    def blocks() -> Iterator[pa.Table]:
        """Of even length, wherever that cuts the text."""
        options = ReadOptions(use_threads=False, block_size=BATCH_BYTES)
        for batch in open_json(path, options):
            write_jsonl(text_file, [pa.table(batch)])
            text = Ragged.from_arrow(batch["text"].cast(pa.large_string())).values
            ids = tokenizer.encode(text.tobytes()).view(np.int32)
            yield pa.table(
                {"input_ids": Ragged(np.linspace(0, len(ids), len(ids) // 1024 + 2, dtype=int), ids).to_lists()}
            )

    with (out / f"{path.stem}.json.gz").open("wb") as text_file, (out / f"{path.stem}.parquet").open("wb") as file:
        write_parquet(file, blocks())


if __name__ == "__main__":
    raw, out = map(Path, sys.argv[1:3])
    out.mkdir()
    list(Pool().map(partial(convert, hf_hub_download(sys.argv[3], "tokenizer.json"), out), raw.iterdir()))
