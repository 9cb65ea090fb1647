"""A whole build, side by side with datatrove, the floor or a plain script: same text, same cores, start-up included.

The published figures are from an environment with only `pip install .`.
"""

import argparse
import sys
import tempfile
from itertools import chain
from pathlib import Path

import loky
from inputs import MOST_SENTENCES, read_corpora, shuffled, write_input
from measure import HERE, PRODUCT, compare, datatrove_python

PEERS = ["floor", "datatrove", "datatrove+gigatoken", "script"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument(
        "--mb", type=float, help="make this much text by shuffling; by default, the corpora as they are"
    )
    parser.add_argument("--sentences", type=int, default=MOST_SENTENCES, help="the most in a shuffled record")
    parser.add_argument("--block-sizes", type=int, nargs="+", default=[])
    parser.add_argument("--tokenizer", default="openai-community/gpt2")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS[:3])
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    cores, corpora = loky.cpu_count(), read_corpora(options.corpora)
    records = shuffled(corpora, options.mb, options.sentences) if options.mb else chain(*corpora)
    with tempfile.TemporaryDirectory() as folder:
        raw, out = Path(folder, "raw"), Path(folder, "out")
        print(f"{write_input(records, raw, cores):.0f} MB of text, {cores} cores", flush=True)
        flags = [f"--tokenizer={options.tokenizer}", *(f"--block-size={size}" for size in options.block_sizes)]
        commands = {"corpus-assets": [*PRODUCT, "build", raw, "-o", out, *flags]}
        for peer in options.peers:
            name, *engine = peer.split("+")
            python, more = (datatrove_python(), [cores, *engine]) if name == "datatrove" else (sys.executable, [])
            commands[peer] = [python, HERE / f"peer_{name}.py", raw, out, options.tokenizer, *more]
        compare(commands, raw, out, options.rounds)


if __name__ == "__main__":
    main()
