"""The tokenizers in the store, each *frozen* as one tokenizer.json and its traits.

With them, neither the workers nor a build that has nothing to do need transformers.
"""

from datetime import date
from pathlib import Path

import xxhash

from corpus_assets.config import Branch
from corpus_assets.engine.traits import TokenizerTraits
from corpus_assets.storage import Store, digest, version_of
from corpus_assets.storage.disk import file_stat

TOKENIZER_CONFIG = "tokenizer_config.json"
_FOLDER = "store/tokenizers"
_REVISION = 6  # raise it when freezing may give another answer for the same tokenizer, as after a new engine
_DECISIVE = {"name", "revision", "options", "parse_special_tokens", "joiner", "engine", "end_token"}
_LIBRARIES = ("transformers", "tokenizers", "gigatoken")


class Tokenizers:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, TokenizerTraits] = {}  # every cache key asks for them

    def traits(self, branch: Branch) -> TokenizerTraits | None:
        """Return the traits of a branch's tokenizer, or None until it has been frozen as it now is."""
        settings = branch.model_dump_json() + str(branch.loader)
        if settings not in self._known:
            saved = self._store.read_json(_traits_name(branch))
            if not (saved and self._store.stat(_definition_name(saved["digest"]))):
                return None
            self._known[settings] = TokenizerTraits(**saved)
        return self._known[settings]

    def is_whole(self, branch: Branch) -> bool:
        """Return whether a tokenizer has been frozen and its files are undamaged. They are named by their hashes."""
        saved = self._store.read_json(_traits_name(branch))
        return bool(saved) and all(
            xxhash.xxh3_128_hexdigest(self._store.read(_definition_name(saved[key])) or b"") == saved[key]
            for key in ("digest", "original")
        )

    def definition(self, traits: TokenizerTraits) -> str:
        return self.text(traits.digest)

    def original(self, branch: Branch) -> str:
        """Return the hash of the tokenizer.json as transformers gave it, for `text`."""
        return str(self._store.read_json(_traits_name(branch))["original"])

    def configuration(self, branch: Branch) -> dict[str, str]:
        """Return the files that go beside that one in a tokenizer's folder, by name, as far as they were kept."""
        return dict(self._store.read_json(_traits_name(branch)).get("configuration", {}))

    def loaded_on(self, branch: Branch) -> date | None:
        """Return the day on which a tokenizer was frozen. A chat template that writes the date gets this one."""
        day = self._store.read_json(_traits_name(branch)).get("loaded_on")
        return date.fromisoformat(day) if day else None

    def original_files(self) -> dict[str, str]:
        """Return the name of each original tokenizer.json in the store, by the `digest` in its traits."""
        names = [*(f"{_FOLDER}/{name}" for name in self._store.names(_FOLDER)), *self._store.shadows]
        saved = filter(None, (self._store.read_json(name) for name in names if name.endswith(".traits.json")))
        return {traits["digest"]: _definition_name(traits["original"]) for traits in saved}

    def text(self, content: str) -> str:
        with self._store.open(_definition_name(content)) as file:
            return file.read().decode()

    def put(
        self, branch: Branch, definition: str, traits: TokenizerTraits, original: str, configuration: dict[str, str]
    ) -> None:
        self._known.clear()
        content = xxhash.xxh3_128_hexdigest(original.encode())
        self._store.write_text(_definition_name(traits.digest), definition)
        self._store.write_text(_definition_name(content), original)
        about = {"original": content, "configuration": configuration, "loaded_on": str(date.today())}
        self._store.write_json(_traits_name(branch), traits.model_dump() | about)


def _definition_name(content: str) -> str:
    return f"{_FOLDER}/{content}.tokenizer.json"


def _traits_name(branch: Branch) -> str:
    folder = Path(branch.name)
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    stats = [(path.name, file_stat(path), path.stat().st_ctime_ns) for path in files if path.is_file()]
    decisive = branch.model_dump(include=_DECISIVE) | ({"loader": branch.loader} if branch.loader else {})
    name = digest(_REVISION, decisive, stats, [*map(version_of, _LIBRARIES)])
    return f"{_FOLDER}/{name}.traits.json"
