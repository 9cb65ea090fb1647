"""Draws docs/performance.svg from the table under "A build" in docs/performance.md, so that the figures stand once."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LEFT, WIDTH, ROW, TOP = 250, 480, 30, 44


def main() -> None:
    table = re.search(r"(?m)(^\|.*\n)+", (DOCS / "performance.md").read_text("utf-8").split("## A build")[1])[0]
    cells = [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()[2:]]
    rows = [(row[0], float(row[-1])) for row in cells]
    scale, height = WIDTH / max(ratio for _, ratio in rows), TOP + ROW * len(rows) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 30}" height="{height}" '
        'font-family="sans-serif" font-size="14"><rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="24" font-weight="bold">Times as fast as datatrove</text>',
    ]
    for number, (name, ratio) in enumerate(rows):
        y = TOP + number * ROW
        parts += [
            f'<text x="{LEFT - 10}" y="{y + 16}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{ratio * scale:.0f}" height="22" fill="#2b6cb0"/>',
            f'<text x="{LEFT + 6}" y="{y + 16}" fill="white">{ratio:g}</text>',
        ]
    (DOCS / "performance.svg").write_text("\n".join([*parts, "</svg>\n"]), "utf-8")


if __name__ == "__main__":
    main()
