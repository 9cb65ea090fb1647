"""The package as users get it, in an empty environment, away from the checkout."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tokenizers
from packaging.requirements import Requirement
from project import SAMPLE

ROOT = Path(__file__).parents[1]


def run(*command):
    return subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, text=True).stdout


def test_no_tokenizers_is_allowed_that_lacks_the_methods_that_we_call():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (needed.specifier for needed in map(Requirement, dependencies) if needed.name == "tokenizers")
    assert "1.0.0" not in allowed and tokenizers.__version__ in allowed
    assert hasattr(tokenizers.Tokenizer, "encode_batch_fast") and hasattr(tokenizers.normalizers.NFC, "normalize_str")


@pytest.mark.slow
def test_the_wheel_and_a_git_install_run_the_main_job(project):
    shutil.copy(SAMPLE / "raw/english/harbour.txt", "books.txt")
    run(sys.executable, "-m", "venv", "env")
    pip = ["env/bin/python", "-m", "pip", "--quiet"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", ROOT)
    for out, package in [("wheel", next(Path("dist").glob("*.whl"))), ("git", f"git+{ROOT.as_uri()}")]:
        run(*pip, "install", "--constraint", ROOT / "constraints.txt", package)
        summary = run("env/bin/corpus-assets", "build", "books.txt", "-o", out, "--block-size=512", "--block-size=1024")
        assert "run by gigatoken" in summary
        run("env/bin/corpus-assets", "init")
        Path("corpus.toml").unlink()
        run(*pip, "uninstall", "--yes", "corpus-assets")
    assert project.published("wheel") == project.published("git")
    Path("wheel").rename("out")
    assert project.load("text")["train"][0]["text"].startswith("The ferry leaves")
    assert project.decoded("gpt2-512") == project.decoded("gpt2-1024") == project.texts()
