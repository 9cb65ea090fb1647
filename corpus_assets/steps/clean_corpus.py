"""clean_corpus: each chunk is read into records and cleaned, and empty and bad ones are dropped."""

from itertools import chain, groupby, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.errors import BadRecordError, CorpusError
from corpus_assets.settings import Clean, Read, shard_name
from corpus_assets.stages.changes import Change
from corpus_assets.stages.clean import clean_and_compare, clean_one
from corpus_assets.stages.documents import document_starts
from corpus_assets.stages.plain_text import LAYOUTS, Extent, read_plain
from corpus_assets.stages.ragged import offsets_of
from corpus_assets.stages.read import READERS, Records
from corpus_assets.steps.job import Job, Output, Task, total
from corpus_assets.steps.origins import place_of
from corpus_assets.steps.raw_text import chunk_name, located_chunks, read_piece
from corpus_assets.steps.tables import KEPT, dropped_key, write_table
from corpus_assets.store.chunks import Facts
from corpus_assets.store.manifests import Manifest, add_up, dropped_in

_KEPT_EXAMPLES = 5  # of each kind of change
_LISTED = 100  # bad records of a source, in its manifest


def run(job: Job) -> Manifest:
    raw = located_chunks(job)
    chunks = job.compute(
        Task(_clean, (pieces, job.settings.read, job.settings.clean), chunk_name(pieces), total(pieces, "bytes"))
        for pieces in raw
    )
    counts = {
        "records_read": total(chunks, "read"),
        "records_kept": total(chunks, "rows"),
        "documents": total(chunks, "documents"),
        "text_bytes": total(chunks, "bytes"),
        "dropped": dropped_in(chunks),
    }
    origins = [[[piece["file"], piece["first_line"], piece["lines"]] for piece in pieces] for pieces in raw]
    bad = [
        place_of(line, pieces) | {"problem": problem}
        for chunk, pieces in zip(chunks, origins, strict=True)
        for line, problem in chunk.pop("bad")
    ]
    about = {
        "origins": origins,
        "bad_records": bad[:_LISTED],
        "columns": sorted({name for chunk in chunks for name in chunk.pop("columns")}),
        "lengths": add_up(chunk.pop("lengths") for chunk in chunks),
        "changes": _by_option([change for chunk in chunks for change in chunk.pop("changes")]),
    }
    return job.finish(chunks, counts, about=about)


def _by_option(changes: list[Change]) -> dict[str, Facts]:
    kinds: dict[str, Facts] = {}
    for change in changes:
        kind = kinds.setdefault(change["option"], {"records": 0, "examples": []})
        kind["records"] += change["records"]
        if len(kind["examples"]) < _KEPT_EXAMPLES:
            kind["examples"].append([change["before"], change["after"]])
    return kinds


def _clean(output: Output, pieces: list[Facts], reading: Read, cleaning: Clean) -> Facts:
    """Write a chunk's table of records.

    A record's `line` counts from 0 through all the pieces of its chunk. It `opens` a unit that the split and the sieves
    take whole, or not. Plain text that `keeps_lines` has a `gap`: the line feeds after the passage that it follows.
    """
    tables, changes, first_line, separators = [], [], 0, list[int]()
    bad: dict[int, str] = {}
    columns_found: set[str] = set()
    for (layout, markup), run in groupby(pieces, lambda piece: (piece["format"], piece["markup"])):
        alike = list(run)
        records = _read(output, alike, reading)
        bad |= {first_line + line: problem for line, problem in sorted(records.bad.items())}
        columns_found |= records.filled_paths
        separators += (first_line + records.separators).tolist()
        cleaned, sample = clean_and_compare(records.texts, cleaning, markup, layout in LAYOUTS)
        changes += sample
        if records.unpaired:
            chosen = np.isin(np.arange(len(cleaned)), list(records.unpaired))
            repairs = [clean_one(text, cleaning) for text in records.unpaired.values()]
            cleaned = pc.replace_with_mask(cleaned, chosen, pa.array(repairs, cleaned.type))
        starts = document_starts(records, reading.document)
        piece_of = np.searchsorted(offsets_of(np.array([piece["lines"] for piece in alike])), records.lines, "right")
        starts |= np.diff(piece_of, prepend=0) > 0
        gaps = np.zeros(len(cleaned) + 1, int) if records.gaps is None else records.gaps
        columns = {
            "line": (first_line + records.lines).astype(np.int32),
            "opens": starts,
            "text": cleaned,
            "keeps_lines": np.full(len(cleaned), layout in LAYOUTS),
            "gap": gaps[:-1].astype(np.int32),
            "is_passage": (gaps[:-1] > 0) | (gaps[1:] > 0),
        }
        tables.append(pa.table(columns | {KEPT + shard_name(name): values for name, values in records.kept.items()}))
        first_line += total(alike, "lines")
    table = pa.concat_tables(tables)
    lengths = pc.binary_length(table["text"]).to_numpy()
    is_kept = lengths > 0
    kept = table if is_kept.all() else table.filter(is_kept)
    opens = np.diff(np.cumsum(table["opens"].to_numpy())[is_kept], prepend=0) > 0
    gaps = (table["gap"].to_numpy() * np.append(True, is_kept)[:-1])[is_kept]
    write_table(output, kept.set_column(1, "opens", [opens]).set_column(4, "gap", [gaps]))
    dropped = {"empty": table["line"].to_numpy()[~is_kept].tolist(), "bad_record": [*bad], "separator": separators}
    _write_dropped(output, dropped, bad)
    columns_found.update(
        name for name in reading.keep_columns if table[KEPT + shard_name(name)].null_count < len(table)
    )
    return {
        "read": len(table) + len(bad) + len(separators),
        "rows": len(kept),
        "documents": int((opens & (gaps == 0)).sum()),
        "has_lines": bool(kept["keeps_lines"].to_numpy().any()),
        "ends_whole": bool(is_kept[-1:].all()),  # so the next chunk's first passage may follow its last
        "dropped": {reason: len(lines) for reason, lines in dropped.items()},
        "bad": [*islice(bad.items(), _LISTED)],
        "columns": sorted(columns_found),
        "bytes": int(lengths.sum()),
        "lengths": np.bincount(np.frexp(lengths[is_kept])[1] - 1).tolist(),  # by powers of two
        "changes": changes,
    }


def _read(output: Output, pieces: list[Facts], reading: Read) -> Records:
    """Read pieces that have one format, all at once."""
    texts = [read_piece(output.store, piece) for piece in pieces]
    data = b"".join(text if text.endswith(b"\n") else text + b"\n" for text in texts)
    try:
        if (layout := pieces[0]["format"]) not in LAYOUTS:
            return READERS[layout](data, reading)
        extents = [Extent(piece["lines"], *piece["gaps"]) for piece in pieces]
        return read_plain(data, reading, layout, pieces[0]["markup"], extents)
    except BadRecordError as error:
        origins = [[piece["path"], piece["first_line"], piece["lines"]] for piece in pieces]
        raise CorpusError("{file}, line {line}: ".format(**place_of(error.line, origins)) + error.problem) from None


def _write_dropped(output: Output, lines: dict[str, list[int]], problems: dict[int, str]) -> None:
    if numbers := [*chain(*lines.values())]:
        reasons = pa.array([*lines]).take(np.repeat(range(len(lines)), [*map(len, lines.values())]))
        table = pa.table({"line": numbers, "reason": reasons, "problem": [problems.get(line, "") for line in numbers]})
        write_table(output, table.sort_by("line"), dropped_key(output.key))
