"""What the name of a file says about its content."""

import re
from collections.abc import Collection
from pathlib import Path

from corpus_assets.description import DESCRIPTION

_CODE_ENDINGS = (
    ".py .pyi .c .h .cc .cpp .cxx .hpp .cu .cs .java .kt .scala .go .rs .swift .js .mjs .jsx .ts .tsx .vue .css .rb "
    ".php .pl .lua .r .jl .hs .ml .ex .exs .erl .clj .dart .zig .f90 .sh .bash .ps1 .sql"
).split()
PAGE_MARKUPS = {".md": "markdown", ".markdown": "markdown", ".mdx": "markdown", ".rst": "rst", ".tex": "tex"}
MARKUPS = PAGE_MARKUPS | dict.fromkeys(_CODE_ENDINGS, "code")
# Formats that have no reader, with their endings. The first are text, but most of that text is markup.
_MARKED_UP = {
    "XML": ".xml .rss .atom .rdf .tei .tmx .xlf .xliff .sgm .sgml .svg .fb2 .nxml",
    "subtitles": ".srt .vtt .ass .ssa .sub .sbv .ttml .lrc",
    "a Jupyter notebook": ".ipynb",
    "RTF": ".rtf",
    "e-mail": ".eml .mbox",
    "YAML": ".yaml .yml",
    "JSON of another kind": ".json5 .jsonc .jsonld .geojson .har",
    "RDF": ".ttl .nt .nq",
    "a treebank": ".conll .conllu",
    "a catalogue of translations": ".po .pot",
    "the metadata of a crawl": ".wat .cdx .cdxj",
}
_BINARY = {
    "an office document of another kind": ".doc .odt .xls .xlsx .ods .ppt .pptx .odp",
    "an e-book of another kind": ".mobi .azw3 .djvu",
    "an archive of another kind": ".7z .rar .zim .wacz",
    "compressed in another way": ".lz4 .lz .lzma .z .snappy",
    "a database": ".sqlite .sqlite3 .duckdb",
    "binary data": ".avro .orc .tfrecord .h5 .hdf5 .npy .npz .pkl .pickle .safetensors",
    "an image, a sound or a video": ".jpg .jpeg .png .gif .webp .tif .tiff .mp3 .wav .flac .mp4",
}
MARKED_UP_FORMATS = {ending: name for name, endings in _MARKED_UP.items() for ending in endings.split()}
BINARY_FORMATS = {ending: name for name, endings in _BINARY.items() for ending in endings.split()}
_COMPRESSIONS = {".zstd": ".zst"} | {ending: ending for ending in (".gz", ".zst", ".bz2", ".xz")}
_TAR_COMPRESSIONS = {".tgz": ".gz", ".tzst": ".zst", ".tbz2": ".bz2", ".tbz": ".bz2", ".txz": ".xz"}
# Browsers save the images and frames of page.html in a folder such as page_files, which they name in their language.
_PAGE_FOLDER = re.compile(r"(?:[_.]files|-Dateien|_fichiers|_archivos|_arquivos|_bestanden|_pliki|_file|_fișiere)/")
_OUR_SHARD = re.compile(r"(?P<folder>(.*/)?)data/[^/]+/(train|valid)-\d{3,}\.(json\.gz|parquet)")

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


def companions(names: Collection[str]) -> dict[str, str]:
    """Return the files that only go with others of these, each with the reason to pass it over.

    They are what a browser saved beside a page, and the description beside a dataset of ours.

    >>> companions(["a.html", "a_files/ad.html", "b_files/c.html"])
    {'a_files/ad.html': 'saved with a page'}
    >>> companions(["text/dataset.json", "text/data/web/train-000.json.gz", "mine/dataset.json"])
    {'text/dataset.json': 'a note'}
    """
    pages = {name.rpartition(".")[0] for name in names if name.lower().endswith((".html", ".htm"))}
    folders = ((name, name[: found.start()]) for name in names for found in _PAGE_FOLDER.finditer(name))
    of_pages = {name: "saved with a page" for name, page in folders if page in pages} if pages else {}
    shards = filter(None, map(_OUR_SHARD.fullmatch, names))
    descriptions = {f"{shard['folder']}{DESCRIPTION}" for shard in shards}.intersection(names)
    return of_pages | dict.fromkeys(sorted(descriptions), "a note")


def markup_of(name: str) -> str:
    """Return where a file of plain text has code: "none", "code" for all of it, or a language such as "markdown"."""
    return MARKUPS.get(endings_of(name)[1], "code" if BUILD_FILES.fullmatch(Path(name).name) else "none")
