"""Plain ftfy from JSON lines to JSON lines, one process a file. Usage: RAW OUT"""

import json
import multiprocessing
import sys
from pathlib import Path

import ftfy


def convert(path: Path) -> None:
    with path.open(encoding="utf-8") as lines, Path(sys.argv[2], path.name).open("w", encoding="utf-8") as file:
        for line in lines:
            text = ftfy.fix_text(json.loads(line)["text"].strip(), fix_character_width=False, uncurl_quotes=False)
            file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir()
    paths = sorted(Path(sys.argv[1]).iterdir())
    with multiprocessing.Pool(len(paths)) as pool:
        pool.map(convert, paths)
