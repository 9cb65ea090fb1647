"""Uploading a dataset to the Hub: only what differs, with the card last."""

import hashlib
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from posixpath import dirname

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile

from corpus_assets.config import Publish
from corpus_assets.description import DESCRIPTION, parse_description
from corpus_assets.engine import Corpus
from corpus_assets.errors import CorpusError, SettingsError
from corpus_assets.migrations.cards import description_in_card
from corpus_assets.publish.cards import CARD, users_part
from corpus_assets.publish.current import DatasetFiles, File, current_files
from corpus_assets.storage import Store, digest
from corpus_resources.repos import files_in, read_file, with_retries

# The Hub's own limits and advice: https://huggingface.co/docs/hub/storage-limits
MOST_FILES, MOST_IN_A_FOLDER, MOST_IN_A_COMMIT, LARGEST_FILE = 100_000, 10_000, 99, 200 * 10**9
_AT_ONCE = 5  # uploads; from S3, each takes room on this disk
_LARGEST_IN_GIT = 10 << 20  # above this, the Hub always takes a file ahead of its commit
_HASHES = "store/hashes.json"


@dataclass(frozen=True)
class Upload:
    url: str
    uploaded: int  # files
    removed: int
    unchanged: int
    uploaded_bytes: int


def upload(corpus: Corpus, dataset: str, target: Publish, api: HfApi) -> Upload:
    """Upload a dataset. The caller holds the lock. It can be cut short and run again, and sends no file twice."""
    return upload_files(corpus.store, corpus.store, dataset, current_files(corpus, dataset), target, api)


def upload_files(store: Store, state: Store, dataset: str, given: DatasetFiles, target: Publish, api: HfApi) -> Upload:
    """Upload files that lie in `store`. What the next upload needs to know is kept in `state`."""
    notes = {name: File(given.top + name, len(data), digest(data.hex())) for name, data in given.notes.items()}
    files, repo = given.shards | notes, target.repo
    _check_limits(dataset, files)
    _prepare_repo(api, target)
    there, hashes = files_in(api, repo), _Hashes(store, state)
    ours = _published_earlier(store, state, api, repo, there, files)
    try:
        changed = [path for path, file in files.items() if path not in there or not hashes.match(file, there[path])]
        additions = [
            addition
            for start in range(0, len(changed), _AT_ONCE)
            for addition in _send(store, api, repo, {p: files[p] for p in changed[start:][:_AT_ONCE]}, hashes)
        ]
    finally:
        hashes.save()
    stale = [CommitOperationDelete(path) for path in there if path not in files and path in ours]
    operations: list[CommitOperationAdd | CommitOperationDelete] = [*additions, *stale]
    operations.sort(key=lambda operation: (operation.path_in_repo == CARD, operation.path_in_repo == DESCRIPTION))
    for start in range(0, len(operations), MOST_IN_A_COMMIT):
        some = operations[start : start + MOST_IN_A_COMMIT]
        with_retries(
            repo, partial(api.create_commit, repo, some, commit_message=f"Publish {dataset}", repo_type="dataset")
        )
    size = sum(files[path].size for path in changed)
    return Upload(f"{api.endpoint}/datasets/{repo}", len(changed), len(stale), len(files) - len(changed), size)


def _check_limits(dataset: str, files: dict[str, File]) -> None:
    ((folder, count),) = Counter(map(dirname, files)).most_common(1)
    if len(files) >= MOST_FILES or count >= MOST_IN_A_FOLDER:
        raise SettingsError(
            f"{dataset} has {len(files):,} files, {count:,} of them in {folder}/. The Hub takes fewer than "
            f"{MOST_FILES:,}, and fewer than {MOST_IN_A_FOLDER:,} in a folder. Raise `size_mb` under [shards]."
        )
    if max(file.size for file in files.values()) > LARGEST_FILE:
        raise SettingsError(f"{dataset} has a shard over {LARGEST_FILE // 10**9} GB. Lower `size_mb` under [shards].")


def _prepare_repo(api: HfApi, target: Publish) -> None:
    repo = target.repo
    with_retries(repo, lambda: api.create_repo(repo, private=not target.public, repo_type="dataset", exist_ok=True))
    is_private = with_retries(repo, lambda: api.dataset_info(repo)).private
    if is_private and target.public:
        with_retries(repo, lambda: api.update_repo_settings(repo, private=False, repo_type="dataset"))
    if not (is_private or target.public):
        raise SettingsError(
            f"{target.repo} is public. To upload to it, give --public, or `public = true` in corpus.toml."
        )


def _send(store: Store, api: HfApi, repo: str, files: dict[str, File], hashes: "_Hashes") -> list[CommitOperationAdd]:
    """Return the additions for a commit. Large files are uploaded now, and small ones go with the commit."""
    with ExitStack() as copies:
        additions = []
        for path, file in files.items():
            local = copies.enter_context(store.local_copy(file.stored))
            hashes.learn(file, local)
            additions.append(CommitOperationAdd(path, local if file.size > _LARGEST_IN_GIT else local.read_bytes()))
        large = [one for one in additions if one.path_in_repo not in (CARD, DESCRIPTION)]
        with_retries(repo, lambda: api.preupload_lfs_files(repo, large, repo_type="dataset"))
    return additions


def _published_earlier(
    store: Store, state: Store, api: HfApi, repo: str, there: dict[str, RepoFile], files: dict[str, File]
) -> set[str]:
    """Return the files that a publish wrote: those that the repository's description names.

    That goes last, so OUT also notes what it is about to send, for a publish that is cut short.
    """
    card = read_file(api, repo, CARD).decode(errors="surrogateescape") if CARD in there else ""
    note = f"store/sent/{digest(api.endpoint, repo)}.json"
    sent = state.read_json(note) or {"files": [], "cards": []}
    ours = {*sent["files"], CARD}
    stored = parse_description(read_file(api, repo, DESCRIPTION)) if DESCRIPTION in there else None
    description = stored or description_in_card(card, there)
    if description:
        ours.update(description["notes"], (shard["path"] for shard in description["shards"]))
    if stored:
        ours.add(DESCRIPTION)
    if mine := [path for path in files if path in there and path not in ours]:
        raise CorpusError(f"{repo} has a {mine[0]} that corpus-assets did not write. Remove it, or publish elsewhere.")
    new = (store.read(files[CARD].stored) or b"").decode(errors="surrogateescape")
    if digest(card) not in sent["cards"] and any(part.strip() not in new for part in users_part(card)):
        raise CorpusError(
            f"{repo} has a {CARD} with text or keys of yours, which would be lost. Copy them into "
            f"{store.out}/{files[CARD].stored}, where builds keep them."
        )
    cards = [digest(card), digest(new)]
    state.write_json(note, {"files": sorted((ours & there.keys()) | files.keys()), "cards": cards})
    return ours


class _Hashes:
    """The hashes that the Hub would give each file, as a large one and as a git blob. They are saved for reuse."""

    def __init__(self, store: Store, state: Store) -> None:
        self._store, self._state = store, state
        self._known: dict[str, list[str]] = state.read_json(_HASHES) or {}

    def match(self, file: File, there: RepoFile) -> bool:
        if file.size == there.size and file.content not in self._known:
            with self._store.local_copy(file.stored) as path:
                self.learn(file, path)
        return (there.lfs.sha256 if there.lfs else there.blob_id) in self._known.get(file.content, ())

    def learn(self, file: File, path: Path) -> None:
        hashes = [hashlib.sha256(), hashlib.sha1(b"blob %d\0" % file.size)]
        with path.open("rb") as stream:
            while data := stream.read(1 << 20):
                for one in hashes:
                    one.update(data)
        self._known[file.content] = [one.hexdigest() for one in hashes]

    def save(self) -> None:
        self._state.write_json(_HASHES, self._known)
