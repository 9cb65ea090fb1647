"""Every format, as its tools write it and as it gets damaged. The files go the way of a build, up to cleaning."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random
import shutil
import subprocess
import tracemalloc
from contextlib import closing
from decimal import Decimal
from unittest.mock import ANY

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reference import SENTENCES, jsonl

from corpus_assets.errors import BadRecordError, CorpusError
from corpus_assets.steps.read.decoding import zstd
from corpus_assets.steps.read.files.listing import list_files
from corpus_assets.steps.read.formats import formats_by_name, json_array, parquet_rows
from corpus_assets.steps.read.raw_files import json_lines, open_raw
from corpus_assets.steps.read.records.bad_records import MAX_NESTING, MAX_RECORD_BYTES
from corpus_assets.steps.read.records.parse import READERS
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.read.slicing import slice_file
from corpus_assets.steps.read.unpacking import Unpacker

TEXTS = ["null", "NA", "None", "007", "x\ny", "2020-01-02", 'a "b", c; d\te', "Știință", "你好", "a\u2028b\x85c\x0cd"]
COMPRESSORS = {"": bytes, ".gz": gzip.compress, ".zst": zstd.compress, ".bz2": bz2.compress, ".xz": lzma.compress}


@pytest.fixture
def read(tmp_path):
    def texts_and_bad_by_line(name, content, chunk_bytes=50, **options):
        path, settings, texts, bad = tmp_path / name, Read(**{"record": "line"} | options), {}, {}
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        (file,) = list_files(path, settings, None, tmp_path / "out", "").sources["main"]
        contents = iter(Unpacker(file, settings, formats_by_name()))
        with closing(contents), open_raw(next(contents), settings, formats_by_name()) as opened:
            for piece in slice_file(opened.stream, opened.reader, settings, chunk_bytes):
                data, line = piece.data, piece.line
                try:
                    records = READERS[opened.reader](data, settings)
                except BadRecordError as error:
                    raise BadRecordError(line + error.line, error.problem) from None
                first = opened.skipped + line + 1
                texts |= zip((first + records.lines).tolist(), map(str.strip, records.texts.to_pylist()), strict=True)
                bad |= {first + number: problem for number, problem in records.bad.items()}
        return (texts, bad) if settings.on_bad_record == "skip" else texts

    return texts_and_bad_by_line


def delimited(texts, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([["n", "text"], *enumerate(texts)])
    return text.getvalue()


def columnar(texts, writer, kind="string"):
    table, file = pa.table({"n": [{"a": 1.5}] * len(texts), "text": pa.array(texts, kind)}), io.BytesIO()
    with writer(file, table.schema) as output:
        for batch in table.to_batches(3):
            output.write_batch(batch)
    return file.getvalue()


def files_of(texts):
    records = [{"n": [number], "text": text} for number, text in enumerate(texts)]
    files = {
        "a.jsonl": jsonl(texts),
        "lines.json": jsonl(texts),
        "array.json": json.dumps(records),
        "array.jsonl": json.dumps(records),
        "PRETTY.JSON": "\ufeff" + json.dumps(records, indent=2, ensure_ascii=False).replace("\n", "\r\n"),
        "strings.json": json.dumps(texts[:2]) + "\n[]\n" + json.dumps(texts[2:]),
        "a.csv": delimited(texts),
        "excel.csv": "\ufeffsep=;\r\nMy texts;\r\n;\r\n"
        + delimited(texts, delimiter=";").replace("text", "Text ", 1)
        + ";\r\n\r\n",
        "quoted.csv": delimited(texts, quoting=csv.QUOTE_ALL, lineterminator="\n"),
        "wide.tsv": delimited(texts, delimiter="\t").encode("utf-16"),
        "a.parquet": columnar(texts, pq.ParquetWriter),
        "bytes.parquet": columnar(texts, pq.ParquetWriter, "binary"),
        "coded.parquet": columnar(texts, pq.ParquetWriter, pa.dictionary(pa.int8(), pa.string())),
        "a.feather": columnar(texts, pa.ipc.new_file, "large_string"),
        "stream.arrow": columnar(texts, pa.ipc.new_stream),
    }
    return {name: content.encode() if isinstance(content, str) else content for name, content in files.items()}


@pytest.mark.parametrize("ending", COMPRESSORS)
def test_every_format_gives_the_same_texts(read, ending):
    for name, content in files_of(TEXTS).items():
        assert [*read(name + ending, COMPRESSORS[ending](content)).values()] == TEXTS, name
        if not name.endswith((".parquet", ".arrow", ".feather", ".ipc")):
            assert read(name + ending, COMPRESSORS[ending](b"")) == {}, name


@pytest.mark.parametrize(
    "command",
    [
        "gzip -9",
        "pigz -i -b 32",
        "zstd --ultra -22",
        "zstd --long=31",
        "pzstd -p 2",
        "bzip2",
        "pbzip2 -b1",
        "xz -T2 --block-size=9999",
        "xz -9e",
    ],
)
def test_archives_as_their_tools_write_them(read, command):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"{command} is not installed")
    ending = ".gz" if "gz" in command else ".zst" if "zstd" in command else ".bz2" if "bz" in command else ".xz"
    lines = SENTENCES * 40
    archive = subprocess.run(
        [*command.split(), "-c"], input="\n".join([*lines, ""]).encode(), capture_output=True, check=True
    ).stdout
    assert [*read(f"a.txt{ending}", archive + bytes(8) + archive, 10**5).values()] == [*map(str.strip, lines)] * 2


@pytest.mark.parametrize("ending", [*COMPRESSORS][1:])
def test_a_damaged_archive_is_never_taken_for_a_short_one(read, ending):
    first, second = COMPRESSORS[ending](b"one\ntwo\nth"), COMPRESSORS[ending](b"ree\n")
    for rest in (second[:5], b"?" + second[1:]):
        with pytest.raises(CorpusError, match=f"a.txt{ending}, line 3: the file is damaged"):
            read(f"a.txt{ending}", first + rest)
        texts, bad = read(f"a.txt{ending}", first + rest, on_bad_record="skip")
        assert (texts, [*bad]) == ({1: "one", 2: "two"}, [3])


@pytest.mark.parametrize(
    ("name", "content", "options", "expected"),
    [
        ("a.txt", "T\n\n\na\r\nb\r\n \u3000\r\nc", {"record": "paragraph", "skip_lines": 1}, {4: "a\nb", 7: "c"}),
        ("a.txt", "T\na\n\nb\n", {"record": "file", "skip_lines": 1}, {2: "a\n\nb"}),
        ("a.txt", "你好".encode("gb18030"), {"encoding": "gb18030"}, {1: "你好"}),
        ("a.csv", 'text\none, two\n\n"3\n4"\ntext\n', {}, {2: "one, two", 4: "3\n4", 6: "text"}),
        ("a.csv", 'n, text\n1, "a, b"\nn, text\n2,c,,\n', {}, {2: "a, b", 4: "c"}),
        ("a.csv", "Text\nn,text\n1,a\rb\n\ufeffn,text\n2,c", {}, {3: "a\rb", 5: "c"}),
        ("a.tsv", 'n\ttext\n1\t"a\n2\tb"\n', {"on_bad_record": "skip"}, ({3: 'b"'}, {2: ANY})),
        ("a.json", '{\n "text": "a"\n}\n{\n "text": "b"\n}', {}, {1: "a", 4: "b"}),
        ("a.csv", "Text,text\na,b\n", {}, {2: "b"}),
        ("a.csv", 'text,"date\n(UTC, local)"\na,1\n', {}, {3: "a"}),
        ("a.csv", 'Text\n\n"n\n(id)",text\n1,a\n', {}, {5: "a"}),
        ("a.csv", '"Our\ntext\nfiles",\nn,text\n1,a\n', {}, {5: "a"}),
        ("a.csv", '"An open title\nn,text\n1,"a"\n', {}, {3: "a"}),
        ("a.tsv", 'text\t"size\na\t12"\nb\t7"\n', {}, {2: "a", 3: "b"}),
        ("a.tsv", '"\ttext\n1\ta\n', {"quotes": False}, {2: "a"}),
        ("a.csv", 'text,"n;"\na,";"\n', {}, {2: "a"}),
        ("a.tsv", 'text\t"n\na\t1"\n', {"quotes": False}, {2: "a"}),
        ("a.tsv", 'n\ttext\n1\t"Hi," she said\n', {"quotes": False}, {2: '"Hi," she said'}),
        ("a.json", '[\n\n {"text":\n"a"},\n {"text": "b"}, "c"]', {}, {3: "a", 5: "b", 6: "c"}),
        ("a.dat", '{"text": "a"}', {"format": "jsonl"}, {1: "a"}),
        ("a.jsonl", '{"text": "a", "n": ' + "[" * (MAX_NESTING - 1) + "]" * (MAX_NESTING - 1) + "}", {}, {1: "a"}),
    ],
)
def test_records_and_their_lines(read, name, content, options, expected):
    assert read(name, content, **options) == expected


@pytest.mark.parametrize("separator", ",;\t|")
def test_headings_may_be_wrapped(read, separator):
    draw = random.Random(separator)
    for _ in range(40):
        wrapped = ["\n".join(draw.choices(["a", "", "b, c, d, e", 'd"', "e;f", "text"], k=3)) + "x" for _ in range(3)]
        header = draw.sample([*wrapped[: draw.randint(1, 3)], "n"], 2)
        header.insert(draw.randint(0, 2), "text")
        file = io.StringIO()
        rows = [[text if name == "text" else "1" for name in header] for text in TEXTS]
        csv.writer(file, delimiter=separator).writerows([header, *rows])
        assert [*read("a.csv", file.getvalue()).values()] == TEXTS, header


@pytest.mark.parametrize(
    ("name", "content", "line", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": 5}\n"b"', 2, "'text' is not a string (its keys: 'text')"),
        ("a.jsonl", '{"text": "a"}\n{"text": null}', 2, "'text' is not a string"),
        ("a.jsonl", '{"text": "a"}\n\n{"body": "x", "id": 1}', 3, "it has no key 'text' (its keys: 'body', 'id')"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b", "n": ' + "[" * MAX_NESTING + "]" * MAX_NESTING + "}", 2, "nested"),
        ("a.txt", b"a\ncaf\xe9\n", 2, "not valid in this encoding"),
        ("a.txt", "a\n".encode("utf-16") + b"\x00\xd8a\x00", 2, "not valid in this encoding"),
        ("a.json", '[{"text": "a"},\n{"text":\n "b"\n', 4, "the rest of the file cannot be read"),
        ("a.json", '[{"text": "a"},\n' + "[" * 10**5, 2, "nested"),
        ("a.json", b'["a",\n{"text":\n"caf\xe9"}]', 3, "not valid in this encoding"),
        ("a.csv", "n,text\n1,a\n2,b,c\n", 3, "begins a row of 3. Quote a cell"),
        ("a.csv", 'n,text\n2,"b\n3,a\n', 2, "read as far as line 3"),
        ("a.tsv", 'n\ttext\n1\t"I go.\n2\ta\n', 2, "quotes = false"),
        ("a.csv", b'n,text\n1,a\n2,"b\ncaf\xe9"\n', 4, "not valid in this encoding"),
        ("a.tsv", 'n\ttext\n1\ta\n2\t"Hi," she said\n', 3, "quotes = false"),
        ("a.parquet", columnar(["a", None], pq.ParquetWriter), 2, "'text' is not a string"),
        ("a.parquet", columnar([b"a", b"caf\xe9"], pq.ParquetWriter, "binary"), 2, "not valid in this encoding"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_record_fails_or_is_skipped(read, name, content, line, message):
    with pytest.raises(CorpusError) as failure:
        read(name, content)
    assert f"{name}, line {line}: " in str(failure.value)
    texts, bad = read(name, content, on_bad_record="skip")
    assert [*texts.values()] == ["a"]
    assert message in bad[line] in str(failure.value)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "Title\nid;body\n1;a\n", r"line 2: it has no column 'text' \(its columns: 'id', 'body'\)"),
        ("a.csv", "id,type,body\n1,text,Hello\n2,text,Hi\n", "line 1: it has no column 'text'"),
        ("a.txt", "Știință și artă\nhello\n".encode("utf-16-le"), "utf-16-le"),
        ("a.csv", "text,text\na,b\n", "2 columns named 'text'"),
        (
            "a.parquet",
            columnar([], pq.ParquetWriter).replace(b"text", b"body").replace(b"ARROW:", b"OTHER:"),
            "no column",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_needs_another_setting_is_not_skipped(read, name, content, message):
    with pytest.raises(CorpusError, match=message):
        read(name, content, on_bad_record="skip")


def test_kept_columns_of_any_arrow_type():
    columns = {
        "uuid": pa.array([bytes(16)], pa.uuid()),
        "digest": pa.array([b"\xff\x01"]),
        "nested": pa.array([{"a": [b"\xff"]}]),
        "price": pa.array([Decimal("1.50")], pa.decimal256(40, 2)),
        "time": pa.array([1], pa.timestamp("ns", "+05:30")),
    }
    pq.write_table(pa.table({"text": ["a"], **columns}), file := io.BytesIO())
    settings = Read(keep_columns=[*columns])
    records = READERS["jsonl"](b"".join(json_lines(parquet_rows(file, settings))), settings)
    assert [column[0].as_py() for column in records.kept.values()] == [
        "00000000-0000-0000-0000-000000000000",
        "ff01",
        '{"a": ["ff"]}',
        "1.50",
        "1970-01-01 05:30:00.000000001+0530",
    ]


def test_an_array_is_read_alike_in_any_window(read, monkeypatch):
    texts = [text * size for text in TEXTS for size in (1, 300)]
    for size in (1, 7, 1000):
        monkeypatch.setattr(json_array, "_READ_BYTES", size)
        assert [*read("a.json", files_of(texts)["PRETTY.JSON"]).values()] == texts


def test_a_whole_book_is_one_record(read):
    book = "\n".join(SENTENCES * 1000)
    for name, content in {"a.txt": book, "a.csv": delimited([book]), "a.json": json.dumps([{"text": book}])}.items():
        assert [*read(name, content, record="file").values()] == [book]


@pytest.mark.parametrize(
    ("name", "start", "unit", "options"),
    [
        ("a.txt", b"ok\n", b"a", {}),
        ("a.txt", b"\n", b"a" * 999 + b"\n", {"record": "paragraph"}),
        ("a.txt", b"\n", b"a" * 999 + b"\n", {"document": "blank-line"}),
        ("a.json", b'[\n"', b"a", {}),
        ("a.csv", b'text\n"', b"a" * 999 + b"\n", {}),
    ],
    ids=["line", "paragraph", "document", "array", "csv"],
)
def test_an_endless_record_is_refused_in_bounded_memory(read, name, start, unit, options):
    archive = zstd.compress(start) + zstd.compress(unit * (10**7 // len(unit))) * 1000  # 10 GB
    tracemalloc.start()
    with pytest.raises(CorpusError, match=r"line 2: .* over the limit of 64 MB"):
        read(f"{name}.zst", archive, 8 * 10**6, on_bad_record="skip", **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * MAX_RECORD_BYTES


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_damage_gives_records_or_a_clear_error(read, seed):
    draw, outcomes = random.Random(seed), set()
    files = [*files_of(TEXTS).items(), ("a.txt", "\n\n".join(TEXTS).encode())]

    def damaged(data):
        at, piece = (
            draw.randrange(len(data)),
            draw.choice([b"", b'"', b"\n", b"\r", b"[", b"\0", b"\\", draw.randbytes(2)]),
        )
        return data[:at] + piece + data[at + draw.choice([0, len(piece), 1, 9, 10**6]) :]

    for _ in range(500):
        (name, content), ending = draw.choice(files), draw.choice(["", "", "", *COMPRESSORS])
        content = (
            damaged(COMPRESSORS[ending](content)) if draw.random() < 0.3 else COMPRESSORS[ending](damaged(content))
        )
        options = {
            "on_bad_record": draw.choice(["fail", "skip"]),
            "record": draw.choice(["line", "paragraph", "file"]),
            "document": draw.choice(["record", "record", "lines:2", "column:n"]),
            "encoding": draw.choice(["utf-8"] * 5 + ["gb18030", "utf-16"]),
            "keep_columns": draw.choice([[], ["n"], {"n": "int64"}]),
        }
        try:
            outcomes.add(type(read(name + ending, content, **options)))
        except CorpusError as error:
            assert f"{name}{ending}, line " in str(error)
            outcomes.add(CorpusError)
    assert outcomes == {dict, tuple, CorpusError}


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ({}, ["a.txt", "web/2024/b.JSONL.gz", "web/old/c.txt"]),
        ({"include": ["**/*.txt"]}, ["a.txt", "web/old/c.txt"]),
        ({"include": ["web/**/*.jsonl.gz", "*.raw"]}, ["d.raw", "web/2024/b.JSONL.gz"]),
        ({"include": ["web"], "exclude": ["old/"]}, ["web/2024/b.JSONL.gz"]),
    ],
)
def test_include_and_exclude(tmp_path, patterns, expected):
    for name in [
        "a.txt",
        "d.raw",
        "web/2024/b.JSONL.gz",
        "web/old/c.txt",
        "web/e.txt.part",
        "web/cache-0123456789abcdef.arrow",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    listing = list_files(tmp_path, Read(**patterns), None, tmp_path / "out", "")
    assert [file.name for files in listing.sources.values() for file in files] == expected
    assert len(listing.passed_over) == 6 - len(expected)
