"""Whether copies are sought, and which copy of a repeated document stays."""

from collections.abc import Iterable

from corpus_assets.config import Settings
from corpus_assets.config.dedup import Dedup
from corpus_assets.config.split import Split
from corpus_assets.steps.clean.settings import Clean

HELD_OUT_WORDS = 50  # in a row; so many are not shared by chance


def finds_duplicates(settings: Settings) -> bool:
    """Return whether copies are sought. Even with dedup off, they are wherever they could land in both splits."""
    split = settings[Split]
    is_any_named = bool(split.valid or (split.train and split.fraction))
    return settings[Dedup].method != "none" or is_any_named or _hashes_may_differ(settings)


def is_rewritten_unevenly(settings: Settings) -> bool:
    return any(section.rewrites_unevenly() for section in settings.sections)


def copies_may_differ(settings: Settings) -> bool:
    """Return whether a text that two sources have may come out in two forms."""
    return bool(settings[Clean].by_source) or is_rewritten_unevenly(settings)


def rank(settings: Settings, source: str) -> tuple[bool, bool, int, str]:
    """Return a source's position in the order of sources. Of two copies, the one in the earlier source stays."""
    split, dedup = settings[Split], settings[Dedup]
    preference = [*dedup.prefer, source].index(source)
    return source not in split.valid, dedup.method == "none" and source not in split.train, preference, source


def sources_before(settings: Settings, source: str, sources: Iterable[str]) -> list[str]:
    """Return, in order, those of `sources` whose texts this source may not repeat."""
    own = rank(settings, source)
    compares_own_kind = settings[Dedup].method != "none" or _hashes_may_differ(settings)
    limit = own if compares_own_kind else own[:2]
    earlier = sorted(other for one in sources if (other := rank(settings, one)) < limit)
    return [] if source in settings[Split].valid else [name for *_, name in earlier]


def _hashes_may_differ(settings: Settings) -> bool:
    """Return whether the hash may send two copies of a text to different splits."""
    return bool(settings[Split].fraction) and is_rewritten_unevenly(settings)
