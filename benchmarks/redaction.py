"""Redaction's precision and recall on the model-labelled texts, and the CPU time that it takes on some text."""

import argparse
import json
import sys
import time
from collections import Counter
from pathlib import Path

import pyarrow as pa

from corpus_assets.steps.redact.prefilter import redact_column

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from labelled import KINDS, score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, nargs="*", help="JSON lines, or a text on each line; plain or compressed")
    options = parser.parse_args()

    counts, errors = score("held_out")
    for kind, own in (counts | {"all": sum(counts.values(), Counter())}).items():
        found, values = own["right"] + own["wrong"], own["right"] + own["missed"]
        print(f"{kind}: {values} values, precision {own['right'] / found:.3f}, recall {own['right'] / values:.3f}")
    for error in errors:
        print("{}: {!r} in {!r}".format(*error))
    for path in options.texts:
        lines = pa.input_stream(path).read().decode().removesuffix("\n").split("\n")
        texts = [json.loads(line)["text"] for line in lines] if ".jsonl" in path.suffixes else lines
        column, found, start = pa.array(texts, pa.large_string()), Counter(), time.process_time()
        redact_column(column, KINDS, found)
        print(f"{path.name}: {column.nbytes / 1e6 / (time.process_time() - start):.0f} MB/s a core, {dict(found)}")


if __name__ == "__main__":
    main()
