"""Chinese text to WWM blocks the usual way, one process a file: ftfy, jieba, transformers, a Python loop.

Usage: RAW OUT TOKENIZER SIZE
"""

import json
import multiprocessing
import os
import sys
from itertools import accumulate, islice
from pathlib import Path

import ftfy
import jieba
import pyarrow as pa
import pyarrow.parquet as pq
from transformers import AutoTokenizer


def convert(path: Path) -> None:
    tokenizer, room = AutoTokenizer.from_pretrained(sys.argv[3], do_lower_case=True), int(sys.argv[4]) - 2
    blocks, ids, info = [], [], []

    def close_block() -> None:
        blocks.append(
            {"input_ids": [tokenizer.cls_token_id, *ids[:room], tokenizer.sep_token_id], "info": [-1, *info[:room], -1]}
        )
        del ids[:room], info[:room]

    with path.open(encoding="utf-8") as lines:
        while batch := list(islice(lines, 1000)):
            texts = [
                ftfy.fix_text(json.loads(line)["text"].strip(), fix_character_width=False, uncurl_quotes=False)
                for line in batch
            ]
            encodings = tokenizer(texts, add_special_tokens=False, verbose=False).encodings
            for text, encoding in zip(texts, encodings, strict=True):
                if ids and len(ids) + len(encoding) > room:
                    close_block()
                starts = {0, *accumulate(map(len, jieba.cut(text)))}
                ids += encoding.ids
                for token, (start, _) in zip(encoding.tokens, encoding.offsets, strict=True):
                    info.append(int(token.startswith("##") or (start not in starts and "一" <= text[start] <= "鿿")))
                while len(ids) > room:
                    close_block()
    close_block()
    pq.write_table(pa.Table.from_pylist(blocks), Path(sys.argv[2], f"{path.stem}.parquet"))


if __name__ == "__main__":
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    Path(sys.argv[2]).mkdir()
    paths = sorted(Path(sys.argv[1]).iterdir())
    with multiprocessing.Pool(len(paths)) as pool:
        pool.map(convert, paths)
