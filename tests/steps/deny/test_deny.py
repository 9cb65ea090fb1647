"""`deny` drops the documents that hold a listed phrase, and nothing shows either."""

import json
import random
import shutil

import dagster as dg
import pytest
from project import BY_LINE, NO_TOKENIZERS
from reference import book, jsonl

DENY = "filter.deny = ['list.txt']\n"
FILLER = [f"The ferry leaves at {hour} o'clock." for hour in range(1, 9)]


def texts(project):
    return [*project.texts("train"), *project.texts("valid")]


@pytest.mark.no_runs
def test_case_white_space_spelling_columns_and_valid_sources(project):
    going = [
        "We met ANA\n  pop there.",
        "Die GROSSE Straße.",
        "他叫王小\n明。",
        "At the cafÃ© Zorba.",
        "Ştefan cel Mic",
        "Ana\xa0Po\xadp",
    ]
    staying = ["Ana Pip was there with Ana", "Pop music.", *FILLER]
    rows = [{"text": text, "by": "nobody"} for text in going + staying]
    rows += [{"text": "Signed below.", "by": "ana POP"}, {"text": "A number.", "phone": 40722123456}]
    project.write("raw/web/a.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    project.write("raw/held/b.jsonl", jsonl(["Ana Pop, held out.", "Held out."]))
    project.write("list.txt", "Ana Pop\n\n große strasse\n王小明\ncafÃ© zorba\nŞtefan cel Mic\n722123456\n")
    columns = "read.keep_columns = { by = 'string', phone = 'int64' }\n"
    project.write("corpus.toml", DENY + columns + "split.valid = ['held']\nclean.replace.'Ş' = 'Ș'\n" + NO_TOKENIZERS)
    assert "8 denied" in project.run("build").out
    assert texts(project) == [*staying, "Held out."]
    dropped = project.dropped("--source", "web")
    assert [row["measured"]["line_of_list"] for row in dropped] == [1, 3, 4, 5, 6, 1, 1, 7]
    assert dropped[0] == {
        "source": "web", "file": "web/a.jsonl", "line": 1, "reason": "denied",
        "measured": {"list": 1, "line_of_list": 1},
    }  # fmt: skip


@pytest.mark.no_runs
def test_a_phrase_that_replace_takes_whole_denies_no_other_text(project):
    project.write("raw/a.jsonl", jsonl(["Ana Pop sang.", "A fox."]))
    project.write("list.txt", "Ana Pop")
    project.write("corpus.toml", DENY + "clean.replace.'Ana Pop' = 'X'\n" + NO_TOKENIZERS)
    project.run("build")
    assert texts(project) == ["X sang.", "A fox."]


@pytest.mark.no_runs
@pytest.mark.parametrize(("record", "chunk_mb"), [("auto", 16), ("auto", 0.006), ("line", 16), ("line", 0.0001)])
def test_phrases_over_passages_lines_and_chunks(project, record, chunk_mb):
    size = 40_000 if record == "auto" else 2_000
    for seed in range(2):
        project.write(f"raw/{seed}.txt", book(seed, size, "wrapped"))
    settings = f"read.record = '{record}'\ncompute.chunk_mb = {chunk_mb}\nsplit.valid_fraction = 0\n" + NO_TOKENIZERS
    project.write("corpus.toml", settings)
    project.run("build")
    records = texts(project)
    last = next(n for n, text in enumerate(records) if (project.root / "raw/1.txt").read_text().startswith(text)) - 1
    firsts = random.Random(0).sample([n for n in range(1, len(records) - 4) if not last - 3 <= n <= last + 1], 2)
    phrases = [records[firsts[0]][-40:] + records[firsts[0] + 1][:40]]
    phrases += [records[firsts[1]][-40:] + records[firsts[1] + 1] + records[firsts[1] + 2][:40]]
    phrases += [records[last][-40:] + records[last + 1][:40]]  # over the end of a file, which is no match
    project.write("list.txt", "\n".join(" ".join(phrase.split()) for phrase in phrases))
    project.write("corpus.toml", DENY + settings)
    project.run("build")
    going = {firsts[0], firsts[0] + 1, *range(firsts[1], firsts[1] + 3)}
    assert texts(project) == [text for number, text in enumerate(records) if number not in going]


@pytest.mark.no_runs
def test_a_phrase_that_only_rewriting_makes(project):
    pages = [f"Page {n} tells of {name}\nShare this page\nPop.{n}" for n, name in enumerate(["Ana", "Ion", "Eva"])]
    project.write("raw/a.jsonl", jsonl([*pages, "Write to ion@example.ro today.", "Mail eva@example.ro today."]))
    project.write("list.txt", "Ana Pop\nion@example.ro\n")
    project.write("corpus.toml", DENY + "redact = {}\ndedup.max_line_repeats = 2\n" + NO_TOKENIZERS)
    project.run("build")
    assert texts(project) == ["Page 1 tells of Ion\nPop.1", "Page 2 tells of Eva\nPop.2", "Mail <EMAIL> today."]
    assert [row["reason"] for row in project.dropped()] == ["denied", "denied"]


@pytest.mark.no_runs
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_as_people_save_them_and_mistakes(project, encoding):
    project.write("raw/a.txt", "Ana Pop\nIon Popa\nEva\n")
    project.write("corpus.toml", DENY + BY_LINE + NO_TOKENIZERS)
    assert "There is no file" in project.run("build", code=2).err
    project.write("list.txt", "Ana Pop \r\n\r\n \r\nIon Popa".encode(encoding))
    project.run("build")
    assert texts(project) == ["Eva"]

    project.write("list.txt", "Ana Pop\nZoë Secret\n".encode("latin-1"))
    error = project.run("build", code=1).err
    assert "list.txt, line 2: it is not valid UTF-8" in error and "Secret" not in error
    project.write("list.txt", "\n")
    assert "The lists in `deny` hold no phrase" in project.run("build").out
    project.write("corpus.toml", DENY + "filter.by_source.main.deny = []")
    assert "holds for every source" in project.run("build", code=2).err


def test_only_the_chunks_that_held_a_phrase_are_tokenized_again(project):
    for number in range(6):
        project.write(
            f"raw/{number}.jsonl", jsonl([f"{text} Pier {number}, berth {n}." for n, text in enumerate(FILLER)])
        )
    settings = "compute.chunk_mb = 0.0006\nsplit.valid_fraction = 0\n"
    project.write("corpus.toml", settings)
    project.run("build")
    project.write("list.txt", "pier 3, BERTH 5")
    project.write("corpus.toml", DENY + settings)
    project.run("build")
    (_, first), (_, second) = project.materializations("gpt2/tokenized")
    assert (first["chunks_computed"], second["chunks_computed"], second["chunks_reused"]) == (6, 1, 5)
    project.assert_as_fresh()


SECRETS = ["Zorbina", "Quillfeather", "marmalade", "cafÃ©", "café"]
PRIVATE = "Her marmalade is sold at the cafÃ©. " + "It is good. " * 30 + "Zorbina Quillfeather makes it."


def shown_outside_the_store(project):
    return [name for name in project.files_with(*SECRETS) if not name.startswith("store/")]


@pytest.mark.parametrize("was_built", [False, True])
def test_nothing_shows_the_phrases_or_the_documents(project, was_built):
    project.write("raw/web/a.jsonl", jsonl([PRIVATE, *FILLER, PRIVATE + " Again."]) + '{"Zorbina Quillfeather\n')
    project.write("raw/held/b.jsonl", jsonl(["Held out."]))
    settings = "filter.max_chars = 440\ndedup.method = 'minhash'\nread.on_bad_record = 'skip'\nsplit.valid = ['held']\n"
    if was_built:
        project.write("raw/web/a.jsonl", jsonl([PRIVATE, *FILLER, PRIVATE + " Again."]))
        project.write("corpus.toml", settings)
        project.run("build")
        assert {name.split("/")[0] for name in shown_outside_the_store(project)} >= {"dagster_home", "report.html"}
    project.write("Zorbina.txt", "zorbina quillfeather\n")
    project.write("corpus.toml", "filter.deny = ['Zorbina.txt']\n" + settings)
    outcomes = [project.run(*command) for command in (["build"], ["status"], ["status", "--json"], ["dropped"])]
    assert not [secret for secret in SECRETS for one in outcomes if secret in one.out + one.err]
    assert shown_outside_the_store(project) == []
    assert "holds a listed phrase" in (project.root / "out/report.html").read_text()
    with project.instance() as instance:
        assert len(instance.get_runs()) == 1 + was_built
    cleaned = project.materializations("clean_corpus")
    assert len(cleaned) == 2 and all("records_kept" in one and "sample" not in one for _, one in cleaned)


def test_nothing_shows_a_document_that_only_the_second_search_finds(project):
    page = "Her marmalade is by Zorbina [1]Quillfeather of the cafÃ©. " + " ".join(FILLER)
    project.write("raw/a.jsonl", jsonl([page, " ".join(FILLER), " ".join(FILLER * 2)]))
    project.write("list.txt", "Zorbina Quillfeather")
    project.write("corpus.toml", DENY + "filter.preset = 'c4'\nfilter.max_chars = 400\n")
    assert "1 denied" in project.run("build").out
    assert shown_outside_the_store(project) == []


def test_samples_of_a_click_in_the_ui_go_too(project):
    project.write("raw/web/a.jsonl", jsonl([PRIVATE, *FILLER]))
    project.write("corpus.toml", NO_TOKENIZERS)
    project.run("build")
    with project.instance() as instance:
        job = project.definitions().resolve_job_def("by_source")
        assert job.execute_in_process(instance=instance, partition_key="web").success
    project.write("list.txt", "Quillfeather")
    project.write("corpus.toml", DENY + NO_TOKENIZERS)
    with project.instance() as instance:
        assert project.definitions().resolve_job_def("update").execute_in_process(instance=instance).success
        assert instance.get_latest_materialization_event(dg.AssetKey("clean_corpus"))
    assert shown_outside_the_store(project) == []


@pytest.mark.no_runs
def test_a_source_that_fails_loses_its_output_from_before_the_list(project):
    project.write("raw/web/a.jsonl", jsonl([PRIVATE, *FILLER]))
    project.write("raw/books/b.jsonl", jsonl(FILLER))
    project.write("corpus.toml", "filter.max_chars = 100\n")
    project.run("build")
    shutil.copy("raw/web/a.jsonl", "raw/web/b.jsonl")
    project.write("raw/web/c.jsonl", "{bad\n")
    project.write("list.txt", "Quillfeather")
    project.write("corpus.toml", DENY + "filter.max_chars = 100\n")
    project.run("build", code=1)
    assert project.texts(source="web") == [] and shown_outside_the_store(project) == []
