"""Loads a tokenizer through transformers. This needs no Dagster, so a worker can do it."""

import os
from typing import Any


def load_pretrained(name: str, revision: str | None, options: dict[str, Any]) -> Any:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # such as that torch is not installed
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(name, **{"trust_remote_code": False, "revision": revision} | options)
