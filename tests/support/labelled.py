"""The model-labelled texts in tests/steps/redact, and how well redaction does on them. All their values are made up.

A line is a text, in which ↵ is a line feed and ⟦kind:value⟧ a label. A key is named by its shape, and drawn here, so
that no file looks like a leak.
"""

import random
import re
from collections import Counter
from pathlib import Path
from string import ascii_letters, ascii_uppercase, digits

from corpus_assets.steps.redact.plain import values_in

KINDS = ["email", "ip", "phone", "secret"]
_LABEL = re.compile(r"⟦(\w+):(.*?)⟧")


def made_up_key(shape, seed=0):
    draw = random.Random(seed)

    def some(count, letters=ascii_letters + digits):
        return "".join(draw.choices(letters, k=count - 1)) + "7"

    def armoured(kind, gap):
        begin, end = (f"-----{edge} {kind}PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
        return gap.join([begin, *(some(64, ascii_letters + digits + "+/") for _ in range(5)), some(10) + "==", end])

    return {
        "aws": "AKIA" + some(16, ascii_uppercase + digits),
        "aws_secret": some(40, ascii_letters + digits + "+/"),
        "alibaba": "LTAI" + some(20),
        "google": "AIza" + some(35, ascii_letters + "_-"),
        "github": "ghp_" + some(36),
        "github_fine": "github_pat_" + some(22) + "_" + some(59),
        "gitlab": "glpat-" + some(20),
        "hub": "hf_" + some(34, ascii_letters),
        "npm": "npm_" + some(36),
        "openai": "sk-" + some(48),
        "openai_project": "sk-proj-" + some(120, ascii_letters + "_-"),
        "anthropic": "sk-ant-" + "api03-" + some(95, ascii_letters + "_-"),
        "stripe": "sk_live_" + some(24),
        "slack": "xoxb-" + "-".join([some(12, digits), some(13, digits), some(24)]),
        "telegram": some(10, digits) + ":AA" + some(33),
        "jwt": ".".join(["eyJ" + some(33), "eyJ" + some(70), some(43)]),
        "pem": armoured("RSA ", "\n"),
        "pem_end": armoured("RSA ", "\n").split("\n", 3)[3],
        "pem_json": armoured("", "\\n"),
        "password": some(14),
    }[shape]


def labelled(part):
    """Yield each text of a part with its values, as (start, end, kind)."""
    lines = (Path(__file__).parents[1] / f"steps/redact/{part}.txt").read_text("utf-8").splitlines()
    for number, line in enumerate(lines):
        text, *rest = _LABEL.split(line.replace("↵", "\n"))
        values = set()
        for kind, value, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            value = made_up_key(value, number) if kind == "secret" else value
            values.add((len(text), len(text) + len(value), kind))
            text += value + after
        yield text, values


def score(part):
    """Count by kind the values that are right, wrong and missed. Only the exact span is right. Also give the errors."""
    counts, errors = {kind: Counter() for kind in KINDS}, []
    for text, values in labelled(part):
        found = {*values_in(text, KINDS)}
        for name, some in {"right": found & values, "wrong": found - values, "missed": values - found}.items():
            for start, end, kind in some:
                counts[kind][name] += 1
                errors += [(name, text[start:end], text)] if name != "right" else []
    return counts, errors
