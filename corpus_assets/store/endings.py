"""What the name of a file says about its content."""

import re
from pathlib import Path

_CODE_ENDINGS = (
    ".py .pyi .c .h .cc .cpp .cxx .hpp .cu .cs .java .kt .scala .go .rs .swift .js .mjs .jsx .ts .tsx .vue .css .rb "
    ".php .pl .lua .r .jl .hs .ml .ex .exs .erl .clj .dart .zig .f90 .sh .bash .ps1 .sql"
).split()
_PAGES = {".md": "markdown", ".markdown": "markdown", ".mdx": "markdown", ".rst": "rst", ".tex": "tex"}
# By ending, where plain text has code: see `stages.clean`.
MARKUPS = _PAGES | dict.fromkeys(_CODE_ENDINGS, "code")
# By ending, a reader in `stages.read` or a converter in `stages.convert`.
FORMATS = {
    **dict.fromkeys(["", ".txt", ".text", *_PAGES], "text"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather", ".ipc"], "arrow"),
    **{f".{name}": name for name in ("json", "csv", "tsv")},
}
OTHER_FORMATS = {".zip", ".tar", ".tgz", ".7z", ".rar", ".xlsx", ".xls", ".docx", ".pdf"}
_COMPRESSIONS = {".zstd": ".zst"} | {ending: ending for ending in (".gz", ".zst", ".bz2", ".xz")}

NOTES = re.compile(r"(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
STATE_FILES = re.compile(
    r"(dataset_infos?|dataset_dict|state)\.json|cache-[0-9a-f]{16}\w*\.arrow|_success", re.IGNORECASE
)
BUILD_FILES = re.compile(
    r"(gnu)?makefile|dockerfile|gemfile|requirements([-_](dev|test|docs))?\.txt|cmakelists\.txt|(pyproject|cargo)\.toml"
    r"|setup\.cfg|(package(-lock)?|tsconfig|composer)\.json|go\.mod|pom\.xml|build\.gradle",
    re.IGNORECASE,
)


def endings_of(name: str) -> tuple[str, str, str]:
    """Return the stem, the ending of the format, and that of the compression."""
    path = Path(name)
    if compression := _COMPRESSIONS.get(path.suffix.lower(), ""):
        path = Path(path.stem)
    return path.stem, path.suffix.lower(), compression
