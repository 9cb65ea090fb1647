"""Decodes the names in a zip archive. Without its flag for UTF-8, a name is in the code page of whoever made it."""

from contextlib import suppress
from zipfile import ZipInfo

from turbohtml.detect import detect

_UTF8_NAME = 0x800
_DOUBLE_BYTE = {"GBK": "gb18030", "Big5": "cp950", "Shift_JIS": "cp932", "EUC-KR": "cp949"}  # with Python's names


def member_names(members: list[ZipInfo]) -> list[str]:
    names = [_name_or_bytes(member) for member in members]
    encoding = _encoding_of(b"\n".join(name for name in names if isinstance(name, bytes)))
    return [name.decode(encoding, "replace") if isinstance(name, bytes) else name for name in names]


def _name_or_bytes(member: ZipInfo) -> str | bytes:
    if member.flag_bits & _UTF8_NAME or member.filename != member.orig_filename:  # or an extra field has it in UTF-8
        return member.filename
    stored = member.filename.encode("cp437")
    with suppress(UnicodeDecodeError):
        return stored.decode()  # macOS and Linux write UTF-8 without the flag
    return stored


def _encoding_of(names: bytes) -> str:
    guess = _DOUBLE_BYTE.get(detect(names).encoding or "", "cp437")
    # A character's second byte may be that of a backslash, and a wrong guess would end a folder's name there.
    return min(guess, "gb18030", key=lambda encoding: names.decode(encoding, "replace").count("\\"))
