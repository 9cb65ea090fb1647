"""Many small sources, side by side with the same text as one source."""

import argparse
import json
import tempfile
from itertools import cycle
from pathlib import Path

from inputs import MOST_SENTENCES, read_corpora, shuffled
from measure import PRODUCT, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument("--sources", type=int, default=300)
    parser.add_argument("--mb", type=float, default=6, help="of text in all")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        records = shuffled(read_corpora(options.corpora), options.mb, MOST_SENTENCES)
        for record, number in zip(records, cycle(range(options.sources))):
            for path in (Path(folder, f"one/{number:04}.jsonl"), Path(folder, f"many/{number:04}/text.jsonl")):
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("a", encoding="utf-8") as file:
                    file.write(json.dumps({"text": record}) + "\n")
        one, many = (
            measure(*PRODUCT, "build", f"{folder}/{raw}", "-o", f"{folder}/out-{raw}") for raw in ("one", "many")
        )
    print(f"{'':14}{'seconds':>9}{'ratio':>8}{'CPU':>8}")
    for name, run in (("1 source", one), (f"{options.sources} sources", many)):
        print(f"{name:14}{run.seconds:9.1f}{run.seconds / one.seconds:8.2f}{run.cpu:8.1f}")


if __name__ == "__main__":
    main()
