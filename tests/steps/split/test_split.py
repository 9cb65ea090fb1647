import pyarrow as pa
import pytest
import xxhash
from project import BY_LINE, NO_TOKENIZERS
from reference import jsonl

from corpus_assets.arrays.documents import hashes_of, is_valid
from corpus_assets.config.split import Split
from corpus_assets.steps.clean.repair import clean
from corpus_assets.steps.clean.settings import Clean

TEXTS = [f"record {number} ș中" for number in range(20_000)]


@pytest.mark.parametrize(("fraction", "seed"), [(0.01, 0), (0.3, 7), (0.0, 0), (1.0, 0)])
def test_follows_the_specified_hash(fraction, seed):
    valid = is_valid(hashes_of(pa.array(TEXTS), seed), Split(valid_fraction=fraction))
    assert valid.tolist() == [xxhash.xxh3_64_intdigest(text.encode(), seed) / 2**64 < fraction for text in TEXTS]
    assert valid.mean() == pytest.approx(fraction, rel=0.2)


def test_spellings_of_one_text_share_a_side():
    texts = clean(pa.array(["café noir", "cafÃ© noir", "cafe\u0301 noir"]), Clean())
    sides = {tuple(is_valid(hashes_of(texts, seed), Split(valid_fraction=0.5))) for seed in range(20)}
    assert sides == {(True, True, True), (False, False, False)}


@pytest.mark.no_runs
def test_sides_do_not_depend_on_order_files_or_other_data(project):
    project.write("raw/a/1.txt", "\n".join(TEXTS[:300]))
    project.write("raw/b/1.txt", "\n".join(TEXTS[300:400] + TEXTS[:150][::-1]))
    project.write("raw/b/2.jsonl", jsonl(TEXTS[150:300]))
    project.write("raw/dev/1.txt", "\n".join(TEXTS[-20:]))
    project.write("raw/seen/1.txt", "\n".join(TEXTS[-40:-20]))
    project.write(
        "corpus.toml",
        BY_LINE + NO_TOKENIZERS + "[split]\nvalid_fraction = 0.3\nvalid = ['dev']\ntrain = ['seen', 'tset']",
    )
    assert "[split] names 'tset', which is no source" in project.run("build").out
    assert {*project.texts("valid", "a")} == {*project.texts("valid", "b")} - {*TEXTS[300:]} != set()
    assert project.texts("train", "seen") + project.texts("valid", "dev") == TEXTS[-40:]
    assert [[*project.load("text", source)] for source in ("dev", "seen")] == [["validation"], ["train"]]
