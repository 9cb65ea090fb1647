"""Conversations to packed, masked blocks, side by side with TRL: same rows, same cores, start-up included."""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

import loky
from inputs import Sentences, read_corpora
from measure import HERE, PRODUCT, compare

BLOCK_SIZE = 4096
MOST_EXCHANGES, MOST_ASKING, MOST_ANSWERING = 4, 3, 12  # the last two count the lines of a message


def write_conversations(corpora: list[list[str]], megabytes: float, folder: Path, files: int) -> int:
    """Write conversations of random lines, each from one corpus, and return their number."""
    draw = random.Random(0)
    pools = [Sentences(corpus, draw) for corpus in corpora]
    weights, count = [len(pool.lines) for pool in pools], 0
    folder.mkdir()
    for number in range(files):
        with (folder / f"{number:03}.jsonl").open("wb") as file:
            while file.tell() < megabytes * 1e6 / files:
                (pool,) = draw.choices(pools, weights)
                turns = [("system", 1)] if draw.random() < 0.3 else []
                turns += [("user", MOST_ASKING), ("assistant", MOST_ANSWERING)] * draw.randint(1, MOST_EXCHANGES)
                messages = [
                    {"role": role, "content": "\n".join(pool.take(draw.randint(1, most)))} for role, most in turns
                ]
                file.write(json.dumps({"messages": messages}, ensure_ascii=False).encode() + b"\n")
                count += 1
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of real text, plain or compressed")
    parser.add_argument("--mb", type=float, default=200, help="the size of the files of conversations")
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    cores = loky.cpu_count()
    with tempfile.TemporaryDirectory() as folder:
        raw, out = Path(folder, "raw"), Path(folder, "out")
        count = write_conversations(read_corpora(options.corpora), options.mb, raw, cores)
        print(f"{count:,} conversations in {options.mb:.0f} MB, {cores} cores", flush=True)
        flags = ["--tokenizer", options.tokenizer, "--block-size", BLOCK_SIZE]
        commands = {
            "corpus-assets": [*PRODUCT, "build", raw, "-o", out, *flags],
            "TRL": [sys.executable, HERE / "peer_trl.py", raw, out, options.tokenizer, BLOCK_SIZE],
        }
        compare(commands, raw, out, options.rounds)


if __name__ == "__main__":
    main()
