"""The job as a plain script in one process: ftfy, gzip, transformers. Usage: RAW OUT TOKENIZER"""

import gzip
import json
import sys
import zlib
from array import array
from itertools import chain, islice
from pathlib import Path

import ftfy
from transformers import AutoTokenizer

if __name__ == "__main__":
    raw, out, tokenizer = Path(sys.argv[1]), Path(sys.argv[2]), AutoTokenizer.from_pretrained(sys.argv[3])
    out.mkdir()
    lines = chain.from_iterable(path.open(encoding="utf-8") for path in sorted(raw.iterdir()))
    with (
        gzip.open(out / "train.json.gz", "wt", encoding="utf-8") as train,
        gzip.open(out / "valid.json.gz", "wt", encoding="utf-8") as valid,
        (out / "tokens.bin").open("wb") as tokens,
    ):
        while batch := list(islice(lines, 1000)):
            texts = [
                ftfy.fix_text(json.loads(line)["text"].strip(), fix_character_width=False, uncurl_quotes=False)
                for line in batch
            ]
            for text in texts:
                side = train if zlib.crc32(text.encode()) % 100 else valid
                side.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")
            array("i", chain.from_iterable(tokenizer(texts, verbose=False)["input_ids"])).tofile(tokens)
