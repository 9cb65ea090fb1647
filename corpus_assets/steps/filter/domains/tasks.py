"""Storing the domains of the lists, and finding the documents of a chunk that are in one."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from corpus_assets.arrays import read_table, write_table
from corpus_assets.errors import BadRecordError, CorpusError
from corpus_assets.steps.base.answers import Answer, StoredTable
from corpus_assets.steps.base.text import KEPT
from corpus_assets.steps.filter.domains.names import hosts_of, listed_domains
from corpus_assets.steps.filter.domains.step import REASON, DomainList
from corpus_assets.steps.filter.settings import URL
from corpus_assets.steps.read.decoding import as_utf8, stream_of
from corpus_assets.storage import TaskOutput

_BATCH_BYTES = 1 << 22
_MOST_LABELS = 127  # in a domain name


def read_lists(output: TaskOutput, files: list[str]) -> DomainList:
    domains = pa.chunked_array([part for file in files for part in _domains_in(Path(file))], pa.large_string())
    write_table(output, pa.table({"domain": domains}))
    return {"domains": len(domains)}


def find_blocked(records: pa.Table, domains: StoredTable) -> Answer:
    """Drop each document that has a record in one of the `domains`, or in a sub-domain of one."""
    hosts = hosts_of(pl.Series(records[KEPT + URL]).cast(pl.String))
    documents = pl.DataFrame({"document": np.cumsum(records["opens"].to_numpy()) - 1, "domain": hosts})
    endings = [documents.drop_nulls()]
    while len(endings[-1]) and len(endings) < _MOST_LABELS:
        endings.append(endings[-1].with_columns(pl.col("domain").str.extract(r"\.(.+)")).drop_nulls())
    # The lists may be far larger than the chunk, so they are only scanned, and what is looked up is the chunk's.
    candidates, listed = pl.concat(endings), read_table(*domains)["domain"]
    wanted = candidates["domain"].unique().to_arrow(compat_level=pl.CompatLevel.oldest())
    found = listed.filter(pc.is_in(listed, wanted)).to_pylist()
    blocked = candidates.filter(pl.col("domain").is_in(found)).unique("document", keep="first").sort("document")
    named = np.full(records["opens"].to_numpy().sum(), "", object)
    named[blocked["document"].to_numpy()] = blocked["domain"].to_list()
    columns = {"reason": np.where(named == "", "", REASON), "domain": pa.array(named, pa.string())}
    return Answer(columns, {"records_without_url": hosts.null_count()})


def _domains_in(path: Path) -> Iterator[pa.Array]:
    first_line = 1
    try:
        with pa.input_stream(path) as file:  # which decompresses by the ending
            stream = stream_of(as_utf8(iter(partial(file.read, _BATCH_BYTES), b""), "utf-8")[0])
            while data := stream.read(_BATCH_BYTES) + stream.readline():
                lines = pl.Series(data.decode(errors="replace").splitlines(), dtype=pl.String)
                yield listed_domains(lines).rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
                first_line += len(lines)
    except BadRecordError as error:
        raise CorpusError(f"{path}, line {first_line + error.line:,}: {error.problem}") from None
    except OSError as error:
        raise CorpusError(f"{path} cannot be read: {error}") from None
