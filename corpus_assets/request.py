"""What the user asked for: a settings file, and the flags that win over it.

OUT saves the request of its last build, so that other commands need only `-o`.
"""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from corpus_assets.config import Location, Mix, Settings
from corpus_assets.config.branch import branch_name
from corpus_assets.config.locations import absolute_location, absolute_path, absolute_plug_in, absolute_tokenizer
from corpus_assets.config.record import read_record, update_record
from corpus_assets.errors import SettingsError
from corpus_assets.migrations.out import open_out
from corpus_assets.pipeline import check_settings

_CONFIG_NAME = "corpus.toml"


class Request(BaseModel, frozen=True):
    """A settings file and flags. Its paths are absolute, so it means the same in any folder."""

    config: Path | None = None
    table: dict[str, Any] = {}  # the file's content, which is still used if the file is deleted
    steps: list[str] = []  # those given to `definitions`, named as the file would name them
    raw: Location | None = None
    out: Location | None = None
    tokenizers: list[str] = []
    block_sizes: list[int] = []
    packing: str | None = None
    wwm: str | None = None
    shuffled: list[str] = []  # the datasets of blocks that `--shuffle` makes a mix of
    workers: int | None = None
    scheduler: str | None = None

    @classmethod
    def from_flags(cls, config: Path | None = None, *, look_here: bool = True, **flags: Any) -> Self:
        """Read `config`, or else look here for a corpus.toml. A flag that is None was not given."""
        if config and not config.is_file():
            raise SettingsError(f"There is no settings file {config}. `corpus-assets init` writes one.")
        if not config and look_here and Path(_CONFIG_NAME).is_file():
            config = Path(_CONFIG_NAME)
        given = {name: value for name, value in flags.items() if value is not None}
        locations = check_settings({name: given[name] for name in ("raw", "out") if name in given})
        given |= {name: absolute_location(Path(), getattr(locations, name)) for name in locations.model_fields_set}
        if "tokenizers" in given:
            given["tokenizers"] = [absolute_tokenizer(Path(), name) for name in given["tokenizers"]]
        request = cls(config=config and absolute_path(Path(), config), **given)._reread()
        return request if "steps" in given else request._with_saved_steps()

    def save(self) -> None:
        settings = self.settings()
        pinned = self if self.config else self.model_copy(update={"raw": settings.raw})
        update_record(open_out(settings.out), request=pinned.model_dump(mode="json"))

    def current(self) -> Self:
        """Return this request with its file as it is now. An edit of `[tokenizers]` ends the tokenizer flags."""
        now = self._reread()
        if now.table.get("tokenizers") == self.table.get("tokenizers"):
            return now
        return now.model_copy(update={"tokenizers": [], "block_sizes": [], "packing": None, "wwm": None})

    def without_unknown_tables(self) -> Self:
        """Return this request without the tables that no longer validate, as after their step was removed."""
        request = self
        steps = {"steps": self.table.get("steps", [])}
        try:
            self._checked(steps)
        except SettingsError:
            request, steps = self.model_copy(update={"steps": []}), {}
        known = dict(steps)
        for name in self.table.keys() - {"steps"}:
            with suppress(SettingsError):
                request._checked(steps | {name: self.table[name]})
                known[name] = self.table[name]
        return request.model_copy(update={"table": known})

    def over_saved(self) -> "Request":
        """Return the request that OUT saved, with whatever this one gives in its place."""
        saved = load_request(self.settings().out)
        if not (saved and self.config in (None, saved.config)):
            return self
        compute = {"workers": None, "scheduler": None} if self.workers or self.scheduler else {}
        return saved.model_copy(update=compute | {name: value for name, value in self if value})

    def settings(self) -> Settings:
        """Return the file's settings with the flags applied, and with absolute paths."""
        try:
            file = self._checked(self.table)
        except SettingsError as error:
            is_of_given_step = any(Path(name).name in str(error) for name in self.steps)
            cure = " OUT has that step from `definitions`, whose next run renews it." if is_of_given_step else ""
            raise SettingsError(f"In {self.config}: {error}{cure}") from None
        folder = self._folder
        values = file.model_dump() | {one.table: one.with_absolute_paths(folder).model_dump() for one in file.sections}
        values["raw"] = self.raw or absolute_location(folder, file.raw)
        values["out"] = self.out or absolute_location(folder, file.out)
        values["raw_files"] = file.raw_files and str(absolute_path(folder, file.raw_files))
        if self.workers or self.scheduler:
            values["compute"] |= {"workers": self.workers, "scheduler": self.scheduler}
        for branch in values["tokenizers"].values():
            branch["name"] = absolute_tokenizer(folder, branch["name"])
            branch["chat_template"] = branch["chat_template"] and str(absolute_path(folder, branch["chat_template"]))
        flags = {"block_sizes": self.block_sizes, "packing": self.packing, "wwm": self.wwm}
        values["tokenizers"] = {
            name: branch | {key: value for key, value in flags.items() if value}
            for name, branch in self._branches(values["tokenizers"]).items()
        }
        shuffles = {f"{blocks}-shuffled": Mix(blocks=blocks) for blocks in self.shuffled}
        branches = check_settings(values).tokenizers
        set_aside = {*file.tokenizers, *(mix.branch for mix in shuffles.values())} - branches.keys()  # by --tokenizer
        mixes = {name: mix for name, mix in (shuffles | file.mix).items() if mix.branch not in set_aside}
        mixes = {name: mix.with_blocks(name, branches) for name, mix in mixes.items()}
        return check_settings(values | {"mix": mixes})

    @property
    def _folder(self) -> Path:
        return self.config.parent if self.config else Path()

    def _checked(self, table: dict[str, Any]) -> Settings:
        named = Settings.check({"steps": table.get("steps", [])}).steps
        steps = [absolute_plug_in(self._folder, name) for name in [*named, *self.steps]]
        return check_settings(table | {"steps": [*dict.fromkeys(steps)]})

    def _with_saved_steps(self) -> Self:
        """Add the steps that `definitions` was given for this OUT. A build without them would let text through."""
        if not self.config:  # then `over_saved` adds all that OUT has
            return self
        try:
            named = Settings.check({"out": self.table.get("out", "out")}).out
        except SettingsError:  # `settings` tells of it
            return self
        store = open_out(self.out or absolute_location(self._folder, named))
        saved = read_record(store)["request"]
        return self.model_copy(update={"steps": saved.get("steps") or store.written.steps()})

    def _reread(self) -> Self:
        if not (self.config and self.config.is_file()):
            return self
        try:
            table = tomllib.loads(self.config.read_text("utf-8-sig"))
        except ValueError as error:
            raise SettingsError(f"{self.config} is not valid TOML in UTF-8: {error}") from None
        return self.model_copy(update={"table": table})

    def _branches(self, configured: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        """Return the branches to build. `--tokenizer NAME` picks the configured one of that name, or else makes one."""
        chosen: dict[str, dict[str, Any]] = {}
        for name in self.tokenizers:
            key = branch_name(name)
            branch = configured.get(key, {})
            if name not in configured:
                branch = branch | {"name": name}
            if chosen.setdefault(key, branch) != branch:
                raise SettingsError(
                    f"Two tokenizers would both be named {key!r}. "
                    f"Give each its own [tokenizers.NAME] table in {_CONFIG_NAME}."
                )
        return chosen or configured


def load_request(out: Location, *, as_built: bool = False, look_here: bool = False) -> Request | None:
    """Return the request that OUT saved, with its settings file as it is now, or else `as_built`.

    With `look_here`, a corpus.toml that has since been made here for this OUT is taken up, as `build` would do.
    """
    saved = read_record(open_out(out))["request"]
    if not saved:
        return None
    request = Request.model_validate(saved | {"out": out})
    if as_built:
        return request.without_unknown_tables()
    if look_here and not request.config and (here := Request.from_flags()).config and here.settings().out == out:
        return request.model_copy(update={"config": here.config, "table": here.table})
    return request.current()


def saved_settings(out: str | None, as_built: bool = False) -> Settings:
    """Return the settings of the OUT that is named, or else of the one that a `build` here would use."""
    folder = Request.from_flags(out=out, look_here=not out).settings().out
    if request := load_request(folder, as_built=as_built, look_here=not out):
        return request.settings()
    raise SettingsError(f"Nothing has been built in {folder}. Run `build`, or name OUT with -o.")
