"""`snapshot`, `find`, `trace` and `deny` against the build of the same text."""

import argparse
import os
import random
import shutil
import tempfile
from pathlib import Path
from statistics import median

import loky
from inputs import MOST_SENTENCES, as_plain_text, read_corpora, shuffled, write_input
from measure import PRODUCT, measure, warm_up

SOURCES = {"web": 0.6, "books": 0.3, "news": 0.1}
ROUNDS = 3
DENIED_PHRASES = 100_000


def timed(*arguments: object, leaves: Path | None = None) -> float:
    """The median time of a command. What it `leaves` is removed before each run."""
    runs = []
    for _ in range(ROUNDS):
        if leaves:
            shutil.rmtree(leaves, ignore_errors=True)
        os.sync()
        runs.append(measure(*PRODUCT, *arguments))
    command = " ".join(part.name if isinstance(part, Path) else str(part) for part in arguments)
    times = " ".join(f"{run.seconds:.2f}" for run in runs)
    print(f"  {command}: {times} s, {max(run.peak_mb for run in runs):.0f} MB", flush=True)
    return median(run.seconds for run in runs)


def phrases_like(corpora: list[list[str]]) -> str:
    """Three words of the corpora each, so that the search often follows one for a while."""
    draw = random.Random(0)
    words = [word for corpus in corpora for record in corpus[:2000] for word in record.split() if 3 < len(word) < 12]
    return "\n".join(" ".join(draw.choices(words, k=3)) for _ in range(DENIED_PHRASES))


def report(dataset: str, out: Path, build: float) -> None:
    frozen = out.with_name("first")
    ratios = {
        "snapshot / build": timed("snapshot", dataset, frozen, "-o", out, leaves=frozen) / build,
        "find / build": timed("find", "a phrase that stands nowhere", "-o", out) / build,
        "find in the snapshot / build": timed("find", "a phrase that stands nowhere", frozen) / build,
    }
    for name, where in {"OUT": [dataset, "-o", out], "the snapshot": [frozen]}.items():
        one, many = (timed("trace", *where, "train", rows, "--json") for rows in ("5000", "5000:15000"))
        ratios[f"trace in {name}, 10,000 rows / one"] = many / one
    print(*(f"{dataset}: {name} = {ratio:.2f}" for name, ratio in ratios.items()), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="a folder of .txt and .jsonl files, plain or compressed")
    parser.add_argument("--mb", type=float, default=1000)
    parser.add_argument("--plain", action="store_true", help="as plain text, in which each line has its own origin")
    options = parser.parse_args()
    cores, corpora = loky.cpu_count(), read_corpora(options.corpora)
    with tempfile.TemporaryDirectory() as folder:
        raw, out, settings = (Path(folder, name) for name in ("raw", "out", "corpus.toml"))
        for seed, (source, share) in enumerate(SOURCES.items()):
            write_input(shuffled(corpora, options.mb * share, MOST_SENTENCES, seed), raw / source, cores)
            if options.plain:
                as_plain_text(raw / source)
        warm_up([*PRODUCT, "build", raw / "web", "-o", out], raw / "web", out)
        Path(folder, "denied.txt").write_text(phrases_like(corpora), encoding="utf-8")

        def build(text: str) -> float:
            settings.write_text(text)
            print(text.replace("\n", "; ") or "no settings")
            return timed("build", "-c", settings, leaves=out)

        plain = build("")
        report("gpt2-1024", out, plain)
        report("pretrain", out, build("[mix.pretrain]"))
        text_only, denying = build("[tokenizers]"), build("filter.deny = ['denied.txt']")
        print(f"deny adds {denying / plain - 1:.0%}, or {(denying - plain) / text_only:.2f} of a build of `text` alone")


if __name__ == "__main__":
    main()
