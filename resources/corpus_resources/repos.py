"""Dataset repositories on the Hugging Face Hub. The token comes from HF_TOKEN, or from `hf auth login`."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self, TypeVar
from urllib.parse import unquote

if TYPE_CHECKING:
    from huggingface_hub import HfApi, RepoFile

T = TypeVar("T")

RETRY_SECONDS = (1, 2, 4, 8, 16, 32)
_LONGEST_PAUSE = 300  # the Hub counts requests in windows of five minutes
REPO_ID = r"\w[\w.-]*/\w[\w.-]*"
URL = re.compile(
    rf"hf://datasets/({REPO_ID})(?:@(refs/(?:convert/\w+|pr/\d+)(?![^/])|[^/]+))?(?:/(.*))?", re.ASCII | re.DOTALL
)


@dataclass(frozen=True)
class Address:
    repo: str
    revision: str | None
    path: str

    @classmethod
    def of(cls, url: str) -> Self:
        match = URL.fullmatch(url)
        assert match, "settings are checked first"
        return cls(match[1], match[2] and unquote(match[2]), match[3] or "")


def hub_api(endpoint: str | None = None) -> "HfApi":
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import HfApi

    return HfApi(endpoint, library_name="corpus-assets")


@contextmanager
def _explaining(repo: str) -> Iterator[None]:
    """Turn any error of huggingface_hub or of its HTTP library into a `ConnectionError` with advice."""
    try:
        yield
    except Exception as error:
        cause, status = _http_error(error) or (type(error) is RuntimeError and error.__cause__) or error, _status(error)
        said = getattr(cause, "server_message", None) or (str(cause).strip() or repr(cause)).splitlines()[0]
        advice = "Try again; what is done is kept."
        if status in (401, 403, 404):
            advice = "Check its name and revision, and that HF_TOKEN has the right to it."
        raise ConnectionError(f"Cannot use the dataset {repo} on the Hub: {said.rstrip('.')}. {advice}") from None


def with_retries(repo: str, request: Callable[[], T]) -> T:
    """Make a request, and retry while the Hub is busy or fails. huggingface_hub retries only files and lists."""
    with _explaining(repo):
        for pause in RETRY_SECONDS:
            try:
                return request()
            except Exception as error:
                if _status(error) not in (429, 500, 502, 503, 504):
                    raise
                time.sleep(min(_asked_pause(error) or pause, _LONGEST_PAUSE))
        return request()


def _http_error(error: BaseException | None) -> Any:
    """Return the cause that holds the Hub's answer. huggingface_hub's wrappers of it may blame the connection."""
    while error and getattr(error, "response", None) is None:
        error = error.__cause__
    return error


def _status(error: BaseException) -> int | None:
    answer = _http_error(error)
    return answer.response.status_code if answer else None


def _asked_pause(error: BaseException) -> int | None:
    headers = _http_error(error).response.headers
    asked = re.search(r"^(\d+)$|;\s*t=(\d+)", headers.get("Retry-After") or headers.get("RateLimit", ""))
    return int(asked[1] or asked[2]) if asked else None


def commit_of(repo: str, revision: str | None) -> str:
    info = with_retries(repo, lambda: hub_api().dataset_info(repo, revision=revision, expand=["sha"], timeout=30))
    return str(info.sha)


def files_in(api: "HfApi", repo: str, commit: str | None = None, path: str = "") -> dict[str, "RepoFile"]:
    """Return the files of a repository, or those at or below a path."""
    from huggingface_hub import RepoFile

    def listed() -> dict[str, RepoFile]:
        found = [*api.get_paths_info(repo, [path], revision=commit, repo_type="dataset")] if path else []
        if not path or (found and not isinstance(found[0], RepoFile)):
            found = [*api.list_repo_tree(repo, path or None, recursive=True, revision=commit, repo_type="dataset")]
        return {entry.path: entry for entry in found if isinstance(entry, RepoFile)}

    return with_retries(repo, listed)


@lru_cache(8)  # a commit never changes, and the sensors ask at every tick
def snapshot(repo: str, commit: str, path: str) -> tuple[dict[str, "RepoFile"], dict[str, Any]]:
    """Return a commit's files at or below a path, and the front matter of its dataset card."""
    from huggingface_hub import metadata_load

    files = files_in(hub_api(), repo, commit, path)
    if "README.md" not in (files_in(hub_api(), repo, commit, "README.md") if path else files):
        return files, {}
    with _downloaded(Address(repo, commit, "README.md")) as card, _explaining(repo):
        return files, metadata_load(card) or {}


def open_file(url: str) -> IO[bytes]:
    """Download a file and open it. The copy has no name, so it is gone once it is closed."""
    with _downloaded(Address.of(url)) as path:
        return path.open("rb")


def read_file(api: "HfApi", repo: str, path: str) -> bytes:
    with _downloaded(Address(repo, None, path), api) as copy:
        return copy.read_bytes()


@contextmanager
def _downloaded(file: Address, api: "HfApi | None" = None) -> Iterator[Path]:
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with tempfile.TemporaryDirectory(prefix="corpus-assets-") as folder:
        disable_progress_bars("huggingface_hub.http_get"), disable_progress_bars("huggingface_hub.xet_get")
        download = partial((api or hub_api()).hf_hub_download, repo_type="dataset", cache_dir=folder)
        yield Path(with_retries(file.repo, lambda: download(file.repo, file.path, revision=file.revision)))
