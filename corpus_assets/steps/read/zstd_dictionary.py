"""Reads the dictionary that a zstd file may hold in its first frame, as the WARC files of ArchiveTeam do."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FRAME_HEADER_BYTES = 8
_DICTIONARY_FRAME = b"\x5d\x2a\x4d\x18"  # a kind of frame that decompressors skip
_COMPRESSED = b"\x28\xb5\x2f\xfd"
_MOST_BYTES = 1 << 25  # the format asks for 8 MiB


def dictionary_frame_size(start: bytes) -> int:
    """Return how many bytes at the start of a file hold its dictionary. That is 0 if it has none."""
    if not start.startswith(_DICTIONARY_FRAME):
        return 0
    return FRAME_HEADER_BYTES + min(int.from_bytes(start[4:FRAME_HEADER_BYTES], "little"), _MOST_BYTES)


def dictionary_in(start: bytes) -> zstd.ZstdDict | None:
    """Return the dictionary at the start of a file, if it has a sound one. A frame that needs it fails without it."""
    content = start[FRAME_HEADER_BYTES : dictionary_frame_size(start)]
    if not content:
        return None
    try:
        if content.startswith(_COMPRESSED):
            content = zstd.ZstdDecompressor().decompress(content, _MOST_BYTES)
        dictionary = zstd.ZstdDict(content)
        zstd.ZstdDecompressor(dictionary)  # only this reads its tables
    except (ValueError, zstd.ZstdError):
        return None
    return dictionary
