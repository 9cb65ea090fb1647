"""Zip and tar archives, whose members read as the same files would."""

import gzip
import io
import json
import random
import shutil
import subprocess
import tarfile
import zipfile
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from crawls import ALL_TRAIN, SKIPPING, build, page, problems, response, tarred, zipped
from reference import jsonl

from corpus_assets.errors import CorpusError
from corpus_assets.steps.read import unpacking
from corpus_assets.steps.read.files.listing import list_files
from corpus_assets.steps.read.formats import formats_by_name
from corpus_assets.steps.read.records.bad_records import problem_in
from corpus_assets.steps.read.settings import Read


@pytest.fixture
def unpack(tmp_path):
    def members(name, content, **options):
        """The bytes of each member or, if it is damaged, its problem."""
        (path := tmp_path / name).write_bytes(content)
        (file,) = list_files(path, Read(**options), None, tmp_path / "out", "").sources["main"]
        found = {}
        for one in unpacking.Unpacker(file, Read(**options), formats_by_name()):
            data = b"".join(one.blocks)
            found[one.file.name] = problem_in(one.blocks.damage) if one.blocks.damage else data
        return found

    return members


def parquet(texts):
    pq.write_table(pa.table({"text": texts}), file := io.BytesIO())
    return file.getvalue()


def test_members_give_what_they_would_as_files(project):
    members = {
        "z.txt": "\ufeffred\r\n  fox\r\n".encode("utf-16-le"),
        "deep/a.jsonl.gz": gzip.compress(jsonl(["one", " ", "two"]).encode()),
        "b.csv": "id;text\n1;three\n",
        "c.parquet": parquet(["four"]),
        "știință.html": page("five"),
        "d.warc.gz": gzip.compress(response("", status="404")) + gzip.compress(response(page("six"))),
        "inner.zip": zipped({"e.md": "# seven"}),
        "empty.txt": "",
        "README.md": "a note",
        "scan.djvu": "AT&TFORM",
        "._z.txt": b"\0\5\x16\7",
    }
    archives = {"a.zip": zipped(members), "b.tar": tarred(members), "c.tgz": tarred(members, "gz")}
    archives["only.xz"] = tarred(members, "xz")
    kept, dropped = build(project, archives | {f"loose/{name}": one for name, one in members.items()})

    def inside(folder, places):
        return [(place.removeprefix(f"{folder}/"), one) for place, one in places.items() if place.startswith(folder)]

    assert [text for _, text in inside("loose", kept)] == "three,four,six,one,two,# seven,red\n  fox,five".split(",")
    passed_over = project.status()["passed_over"]
    for places in (kept, dropped, passed_over):
        assert inside("loose", places)
        for name in archives:
            assert dict(inside(name, places)) == dict(inside("loose", places))
    assert kept["a.zip/inner.zip/e.md:1"] == "# seven"
    assert not project.failed_checks()


@pytest.mark.slow
def test_names_are_never_paths_and_links_are_not_followed(project):
    project.write("secret.txt", "outside")
    with tarfile.open(fileobj=(links := io.BytesIO()), mode="w") as archive:
        (link := tarfile.TarInfo("link.txt")).type, link.linkname = tarfile.SYMTYPE, str(project.root / "secret.txt")
        archive.addfile(link)
    with zipfile.ZipFile(twice := io.BytesIO(), "w") as archive, pytest.warns(match="Duplicate name"):
        archive.writestr("a.txt", "first")
        archive.writestr("a.txt", "second")
    names = {"../x": "up", f"{project.root}/y.txt": "root", "./z.txt": "here", "win\\w.txt": "windows"}
    files = {"a.zip": zipped(names), "b.tar": tarred(names), "c.tar": links.getvalue(), "d.zip": twice.getvalue()}
    files["e.tar"] = tarred({"caf\udce9.txt": "latin"})
    kept, _ = build(project, files)
    places = ["../x", f"{project.root}/y.txt"[1:], "z.txt", "win/w.txt"]
    expected = {
        f"{name}/{place}:1": text
        for name in ("a.zip", "b.tar")
        for place, text in zip(places, names.values(), strict=True)
    }
    assert kept == expected | {"d.zip/a.txt:1": "first", "d.zip/a.txt~:1": "second", "e.tar/caf\\udce9.txt:1": "latin"}
    assert project.status()["passed_over"] == {"c.tar/link.txt": "not a regular file"}
    assert not [path for name in ("x", "y.txt", "z.txt") for path in project.root.rglob(name)]


def test_damage_is_one_bad_record_with_its_place(project):
    noise = random.Random(0).randbytes(100_000).hex()
    members = {"a.txt": "red fox", "b.jsonl": jsonl(["blue", noise]), "c.txt": "green"}
    stored = zipped(members | {"b.jsonl": jsonl(["blue"])}, zipfile.ZIP_STORED)
    files = {
        "cut.zip": zipped(members)[:-200],
        "cut.tgz": tarred(members, "gz")[:-20_000],
        "between.tar": tarred(members)[:1024],
        "flipped.zip": stored.replace(b"blue", b"glue"),
    }
    kept, dropped = build(project, files, SKIPPING)
    assert kept == {
        **{f"{name}/a.txt:1": "red fox" for name in ("cut.tgz", "between.tar", "flipped.zip")},
        "cut.tgz/b.jsonl:1": "blue",
        "flipped.zip/c.txt:1": "green",
    }
    places = ["cut.zip:1", "cut.tgz/b.jsonl:2", "between.tar:1", "flipped.zip/b.jsonl:1"]
    assert dropped == dict.fromkeys(places, "bad_record")
    assert all("damaged or cut short" in problem for problem in problems(project).values())
    project.write("corpus.toml", ALL_TRAIN)
    assert "raw/between.tar, line 1: the file is damaged or cut short" in project.run("build", code=1).err


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz"])
def test_an_archive_that_is_cut_anywhere_loses_nothing_in_silence(unpack, name):
    draw = random.Random(name)
    members = {name: draw.randbytes(draw.randrange(3000)) for name in ("a.txt", "b.djvu", "c" * 120 + ".txt", "d.txt")}
    whole = zipped(members) if name == "a.zip" else tarred(members, "gz" if name == "a.tgz" else "")
    expected = {f"{name}/{member}": data for member, data in members.items() if member != "b.djvu"}
    assert unpack(name, whole) == expected
    for size in [*range(0, len(whole), 512), *draw.sample(range(len(whole)), 40)]:
        found = unpack(name, whole[:size])
        sound = {member: data for member, data in found.items() if isinstance(data, bytes)}
        assert sound.items() <= expected.items() and (len(found) - len(sound) == 1 or found == expected), size


@pytest.mark.no_runs
def test_all_lines_before_the_cut_of_a_tar_are_read(project):
    texts = [random.Random(number).randbytes(40).hex() for number in range(1000)]
    cut = tarred({"a.jsonl": jsonl(texts)}, "gz")[:-5000]
    content = zlib.decompressobj(31).decompress(cut)
    lines = content[content.index(b'{"text"') :].count(b"\n")
    project.write("raw/a.tar", content)
    project.write("raw/b.tgz", cut)
    project.write("corpus.toml", SKIPPING + ALL_TRAIN)
    project.run("build")
    assert project.texts() == texts[:lines] * 2
    assert [*problems(project)] == [f"{name}/a.jsonl:{lines + 1}" for name in ("a.tar", "b.tgz")]


def test_a_sparse_member_gets_its_holes_back(unpack):
    tar = tarred({"a.txt": "redfox", "b.txt": "blue"})
    with (
        tarfile.open(fileobj=io.BytesIO(tar)) as plain,
        tarfile.open(fileobj=(sparse := io.BytesIO()), mode="w") as out,
    ):
        plain.getmember("a.txt").pax_headers = {"GNU.sparse.size": "8", "GNU.sparse.map": "0,3,5,3"}
        for info in plain:
            out.addfile(info, plain.extractfile(info))
    assert unpack("a.tar", sparse.getvalue()) == {"a.tar/a.txt": b"red\0\0fox", "a.tar/b.txt": b"blue"}


def test_an_archive_may_not_expand_without_bound(unpack, monkeypatch):
    monkeypatch.setattr(unpacking, "FREE_BYTES", 100_000)
    text = b"a" * 2_000_000
    for name, content in {
        "a.zip": zipped({"a.txt": text}),
        "a.tgz": tarred({"passed-over.djvu": text}, "gz"),
        "b.zip": zipped({"a.txt.gz": gzip.compress(text)}),
        "c.zip": zipped({f"{number}.zip": zipped({"a.txt": text[:90_000]}) for number in range(20)}, zipfile.ZIP_LZMA),
    }.items():
        with pytest.raises(CorpusError, match=f"{name} expands to over the limit of 200 times .* `max_expansion`"):
            unpack(name, content)
    assert unpack("a.zip", zipped({"a.txt": text}), max_expansion=2000) == {"a.zip/a.txt": text}
    nested = zipped({"a.txt": "red fox"})
    for _ in range(unpacking.MAX_DEPTH):
        nested = zipped({"a.zip": nested})
    with pytest.raises(CorpusError, match="nested over the limit"):
        unpack("a.zip", nested)


def test_patterns_choose_members(unpack):
    content = zipped({"train/a.txt": "a", "train/b.log": "b", "test/c.txt": "c", "src/d.py": "d"})
    assert [*unpack("a.zip", content, include=["a.zip/*.py"])] == ["a.zip/src/d.py"]
    assert [*unpack("a.zip", content, exclude=["test"])] == ["a.zip/train/a.txt"]
    assert [*unpack("a.zip", content, include=["a.zip/train/*.log"])] == ["a.zip/train/b.log"]


@pytest.mark.skipif(not shutil.which("zip"), reason="zip is not installed")
def test_archives_by_the_zip_command(project, unpack):
    project.write("știință.txt", "red fox")
    subprocess.run(["zip", "-q", "plain.zip", "știință.txt"], check=True)
    subprocess.run(["zip", "-qP", "word", "locked.zip", "știință.txt"], check=True)
    assert unpack("a.zip", (project.root / "plain.zip").read_bytes()) == {"a.zip/știință.txt": b"red fox"}
    assert "encrypted" in unpack("a.zip", (project.root / "locked.zip").read_bytes())["a.zip/știință.txt"]


@pytest.mark.slow
def test_rebuilds_of_an_archive_end_as_a_fresh_build(project):
    question = "which of these rivers flows through the most countries on its long way to the sea"
    members = {"a.txt": "red fox", "b.html": page("blue"), "c.txt": question}
    project.write("tests.zip", zipped({"q.jsonl": json.dumps({"question": question})}))
    settings = "dedup.against = ['tests.zip']\n"
    assert build(project, {"a.zip": zipped(members)}, settings)[1] == {"a.zip/c.txt:1": "contaminated"}
    assert project.would_run() == set()
    kept, _ = build(project, {"a.zip": zipped(members | {"d.txt": "green"})}, settings + "read.exclude = ['*.html']\n")
    assert kept == {"a.zip/a.txt:1": "red fox", "a.zip/d.txt:1": "green"}
    project.assert_as_fresh()
    project.write("raw/a.txt", "red fox")
    assert "also lie unpacked" in " ".join(project.run("build").out.split())


def zipped_in(encoding, names):
    """An archive as Windows writes it, with its names in a code page. Each member holds its number."""
    stand_ins = [f"{number:@>{len(name.encode(encoding))}}" for number, name in enumerate(names)]
    archive = zipped({stand_in: str(number) for number, stand_in in enumerate(stand_ins)}, zipfile.ZIP_STORED)
    for stand_in, name in sorted(zip(stand_ins, names, strict=True), key=lambda pair: -len(pair[0])):
        archive = archive.replace(stand_in.encode(), name.encode(encoding))
    return archive


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["小说/红楼梦.txt", "小说/忠誠.txt", "小说/忠誠", "历史\\三国志.txt"]),
        ("gbk", ["中文.txt"]),
        ("cp932", ["今月の予定表.txt", "お知らせ.txt"]),
        ("big5", ["小說/成功.txt", "我們的歷史.txt"]),
        ("cp437", ["Übung für uns.txt", "café.txt"]),
    ],
)
def test_names_in_a_code_page(unpack, encoding, names):
    expected = {"a.zip/" + name.replace("\\", "/"): b"%d" % number for number, name in enumerate(names)}
    assert unpack("a.zip", zipped_in(encoding, names)) == expected


def test_no_character_of_gbk_hides_a_member(unpack):
    for first in range(0x81, 0xFF):
        if len(character := bytes([first, ord("\\")]).decode("gbk", "replace")) == 1:
            assert [*unpack("a.zip", zipped_in("gbk", [f"{character}.txt"])).values()] == [b"0"], character


@pytest.mark.parametrize(("name", "compression"), [("a.tar", ""), ("a.tgz", "gz")])
def test_tar_archives_may_be_joined(unpack, name, compression):
    parts = [tarred(members, compression) for members in ({"a.txt": "red"}, {}, {"b.txt": "fox", "c.txt": "blue"})]
    assert unpack(name, b"".join(parts)) == {f"{name}/a.txt": b"red", f"{name}/b.txt": b"fox", f"{name}/c.txt": b"blue"}


def test_only_another_archive_may_follow_a_tar_archive(unpack):
    first, second = tarred({"a.txt": "red"}), tarred({"b.djvu": "fox"})
    for rest in (b"noise", b"noise" * 999, second[:100], second[:1024], bytes(1 << 18) + second):
        found = unpack("a.tar", first + rest)
        assert found["a.tar/a.txt"] == b"red" and "damaged" in found["a.tar"]
