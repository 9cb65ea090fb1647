"""Frozen tokenizers. With them, neither workers nor a build that has nothing to do need transformers."""

from pathlib import Path

import xxhash

from corpus_assets.settings import Branch
from corpus_assets.stages.profile import Profile
from corpus_assets.store.chunks import Store
from corpus_assets.store.disk import file_mark
from corpus_assets.store.identity import digest, version_of

_REVISION = 6  # raised when `stages.freeze` may give another answer for the same tokenizer, as after a new engine
_DECISIVE = {"name", "revision", "options", "parse_special_tokens", "joiner", "engine", "end_token"}
_LIBRARIES = ("transformers", "tokenizers", "gigatoken")


class Tokenizers:
    def __init__(self, store: Store) -> None:
        self._store = store

    def profile(self, branch: Branch) -> Profile | None:
        """None until the branch's tokenizer, as it now is, has been frozen."""
        saved = self._store.read_json(_profile_name(branch))
        return Profile(**saved) if saved and self._store.mark(_definition_name(saved["digest"])) else None

    def is_whole(self, branch: Branch) -> bool:
        """Return whether it has been frozen and its files are undamaged. They are named by their hashes."""
        saved = self._store.read_json(_profile_name(branch))
        return bool(saved) and all(
            xxhash.xxh3_128_hexdigest(self._store.read(_definition_name(saved[key])) or b"") == saved[key]
            for key in ("digest", "original")
        )

    def definition(self, profile: Profile) -> str:
        return self.text(profile.digest)

    def original(self, branch: Branch) -> str:
        """Return the hash of the tokenizer.json as transformers gave it, for `text`."""
        return str(self._store.read_json(_profile_name(branch))["original"])

    def text(self, content: str) -> str:
        with self._store.open(_definition_name(content)) as file:
            return file.read().decode()

    def put(self, branch: Branch, definition: str, profile: Profile, original: str) -> None:
        content = xxhash.xxh3_128_hexdigest(original.encode())
        self._store.write_text(_definition_name(profile.digest), definition)
        self._store.write_text(_definition_name(content), original)
        self._store.write_json(_profile_name(branch), profile.model_dump() | {"original": content})


def _definition_name(content: str) -> str:
    return f"store/tokenizers/{content}.tokenizer.json"


def _profile_name(branch: Branch) -> str:
    folder = Path(branch.name)
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    marks = [(path.name, file_mark(path), path.stat().st_ctime_ns) for path in files if path.is_file()]
    name = digest(_REVISION, branch.model_dump(include=_DECISIVE), marks, [*map(version_of, _LIBRARIES)])
    return f"store/tokenizers/{name}.profile.json"
