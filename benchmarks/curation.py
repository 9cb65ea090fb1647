"""The presets of [filter] and MinHash, each as a whole build of text shards, side by side with datatrove's."""

import argparse
import tempfile
from pathlib import Path

import loky
from inputs import MOST_SENTENCES, read_corpora, shuffled, write_input
from measure import HERE, PRODUCT, compare, datatrove_python

SETTINGS = {name: f"filter.preset = '{name}'" for name in ("gopher", "c4", "fineweb")}
SETTINGS["minhash"] = "dedup.method = 'minhash'"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="web documents as JSON lines, plain or compressed")
    parser.add_argument("--mb", type=float, default=200, help="how much text to make by shuffling their lines")
    parser.add_argument("--jobs", nargs="+", choices=SETTINGS, default=[*SETTINGS])
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    cores, corpora = loky.cpu_count(), read_corpora(options.text.parent, options.text.name)
    with tempfile.TemporaryDirectory() as folder:
        raw, out, config = (Path(folder, name) for name in ("raw", "out", "corpus.toml"))
        size = write_input(shuffled(corpora, options.mb, MOST_SENTENCES), raw, cores)
        for job in options.jobs:
            print(f"{job}: {size:.0f} MB of text, {cores} cores", flush=True)
            config.write_text(f"{SETTINGS[job]}\n[tokenizers]")
            commands = {
                "corpus-assets": [*PRODUCT, "build", raw, "-c", config],
                "datatrove": [datatrove_python(), HERE / "peer_curation.py", job, raw, out, cores],
            }
            compare(commands, raw, out, options.rounds)


if __name__ == "__main__":
    main()
