"""What counts as personal data or a key. `redact` replaces it, and `lines` must leave a key whole for that."""

from typing import Literal

Kind = Literal["email", "ip", "phone", "secret"]
