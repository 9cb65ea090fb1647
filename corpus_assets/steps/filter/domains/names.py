"""Reads domains from the lines of a list, and hosts from URLs. Both end up in lower case, and in Punycode."""

from contextlib import suppress

import polars as pl

from corpus_assets.errors import BadRecordError, cut

_COMMENT = r"^\s*(?:[!;]|//|\[Adblock).*|(?:^|\s)#.*"
_HOSTS_ADDRESS = r"^(?:[\d.]+|[\da-f]*:[\da-f:]*(?:%\w+)?)\s+"  # as in "0.0.0.0 example.com"
_BEFORE_HOST = r"^(?:(?:[a-z][a-z\d+.-]*:)?//)?(?:[^/\\?#]*@)?"  # the scheme and the user
_AFTER_HOST = r"\.?(?::\d*)?(?:[/\\?#].*)?$"  # the port and the path
_HOST = r"^(?:[\w-]+(?:\.[\w-]+)*|\[[\da-f:.]+\])$"
_HAS_PATH = r"[^/:][/\\?#]."  # such an entry means some pages, and must not block their whole domain
_PLAIN = r"^[a-z0-9_-]+(?:\.[a-z0-9_-]+)*$"


def listed_domains(lines: pl.Series) -> pl.Series:
    """Return the domains that these lines of a list name.

    >>> lines = ["a.org", "# ads", "0.0.0.0 B.org c.org", "https://d.org:80/", "*.e.org", "||țară.ro^"]
    >>> listed_domains(pl.Series(lines)).to_list()
    ['a.org', 'b.org', 'c.org', 'd.org', 'e.org', 'xn--ar-kla13i.ro']
    """
    is_plain, entry = lines.str.contains(_PLAIN), pl.col("entry")
    bare = entry.str.replace(_COMMENT, "").str.to_lowercase().str.strip_chars(" \t\xa0\ufeff,;\"'")
    # A hosts file also names the machine itself, with no dot, as in "127.0.0.1 localhost".
    aliases = bare.str.replace(_HOSTS_ADDRESS, "").str.extract_all(r"\S+\.\S+")
    entries = (
        pl.DataFrame({"entry": lines})
        .with_row_index("line")
        .filter(~is_plain)
        .with_columns(entry=pl.when(bare.str.contains(_HOSTS_ADDRESS)).then(aliases).otherwise(pl.concat_list(bare)))
        .explode("entry")
        .filter(entry != "")
    )
    domains = hosts_of(entries["entry"].str.replace_all(r"^\|\||\^$|(^|//)\*?\.", "$1"))
    if (is_wrong := domains.is_null() | entries["entry"].str.contains(_HAS_PATH)).any():
        line = entries["line"].filter(is_wrong)[0]
        raise BadRecordError(line, f"{cut(lines[line], 80)!r} is not a domain. Mend the line, or put # before it.")
    return pl.concat([lines.filter(is_plain), domains])


def hosts_of(urls: pl.Series) -> pl.Series:
    """Return the host of each URL, or null if it has none.

    >>> hosts_of(pl.Series(["HTTP://me@WWW.A.org.:80/b?c=//d.org", "a.org/b", "not one"])).to_list()
    ['www.a.org', 'a.org', None]
    """
    bare = urls.str.strip_chars(" \t\r\n<>").str.to_lowercase().str.replace(_BEFORE_HOST, "")
    hosts = bare.str.replace(_AFTER_HOST, "")
    hosts = hosts.set(~hosts.str.contains(_HOST).fill_null(False), None)
    foreign = hosts.filter(hosts.str.len_bytes() > hosts.str.len_chars()).unique().to_list()
    return hosts.replace(foreign, [*map(_punycode, foreign)]) if foreign else hosts


def _punycode(host: str) -> str:
    with suppress(UnicodeError):  # a name that cannot be encoded still matches itself
        return host.encode("idna").decode()
    return host
