"""What the name of a file says about its content."""

import re
from collections.abc import Collection
from pathlib import Path

_CODE_ENDINGS = (
    ".py .pyi .c .h .cc .cpp .cxx .hpp .cu .cs .java .kt .scala .go .rs .swift .js .mjs .jsx .ts .tsx .vue .css .rb "
    ".php .pl .lua .r .jl .hs .ml .ex .exs .erl .clj .dart .zig .f90 .sh .bash .ps1 .sql"
).split()
PAGE_MARKUPS = {".md": "markdown", ".markdown": "markdown", ".mdx": "markdown", ".rst": "rst", ".tex": "tex"}
MARKUPS = PAGE_MARKUPS | dict.fromkeys(_CODE_ENDINGS, "code")
OTHER_FORMATS = {".7z", ".rar", ".xlsx", ".xls", ".docx", ".pdf"}
_COMPRESSIONS = {".zstd": ".zst"} | {ending: ending for ending in (".gz", ".zst", ".bz2", ".xz")}
_TAR_COMPRESSIONS = {".tgz": ".gz", ".tzst": ".zst", ".tbz2": ".bz2", ".tbz": ".bz2", ".txz": ".xz"}
# Browsers save the images and frames of page.html in a folder such as page_files, which they name in their language.
_PAGE_FOLDER = re.compile(r"(?:[_.]files|-Dateien|_fichiers|_archivos|_arquivos|_bestanden|_pliki|_file|_fișiere)/")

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
    if compression := _TAR_COMPRESSIONS.get(path.suffix.lower(), ""):
        return path.stem, ".tar", compression
    if compression := _COMPRESSIONS.get(path.suffix.lower(), ""):
        path = Path(path.stem)
    return path.stem, path.suffix.lower(), compression


def saved_with_pages(names: Collection[str]) -> dict[str, str]:
    """Return the files that a browser saved beside one of these pages, each with the reason to pass it over.

    >>> saved_with_pages(["a.html", "a_files/ad.html", "b_files/c.html"])
    {'a_files/ad.html': 'saved with a page'}
    """
    pages = {name.rpartition(".")[0] for name in names if name.lower().endswith((".html", ".htm"))}
    folders = ((name, name[: found.start()]) for name in names for found in _PAGE_FOLDER.finditer(name))
    return {name: "saved with a page" for name, page in folders if page in pages} if pages else {}


def markup_of(name: str) -> str:
    """Return where a file of plain text has code: "none", "code" for all of it, or a language such as "markdown"."""
    return MARKUPS.get(endings_of(name)[1], "code" if BUILD_FILES.fullmatch(Path(name).name) else "none")
