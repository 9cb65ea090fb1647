"""Escapes source names for uses that forbid some characters. `urllib.parse.unquote` undoes both escapes."""

import re


def partition_key(source: str) -> str:
    """Return the source's partition key. Dagster splits dimensions at `|`, and its UI keys at commas and brackets."""
    return _escape(source, r"[%|,\[\]\x00-\x1f]|^ | $|\.(?=\.\.)")


def config_name(source: str) -> str:
    """Return the name of the source's folder and config in a dataset, as `datasets` and Windows allow it."""
    return _escape(source, r'[%<>:/\\|?*"\x00-\x1f]|^d(?=efault$)')


def _escape(name: str, pattern: str) -> str:
    return re.sub(pattern, lambda match: f"%{ord(match[0]):02X}", name)
