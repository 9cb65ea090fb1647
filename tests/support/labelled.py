"""The model-labelled texts in tests/steps/redact, and how well redaction does on them. All their values are made up.

A line is a text, in which ↵ is a line feed and ⟦kind:value⟧ a label. A key is named by its shape, and drawn here, so
that no file looks like a leak.
"""

import random
import re
from base64 import b64encode
from collections import Counter
from pathlib import Path
from string import ascii_letters, ascii_uppercase, digits
from urllib.parse import quote

from corpus_assets.steps.sensitive.plain import values_in

KINDS = ["email", "ip", "phone", "secret"]
GITLAB_PREFIXES = "oas dt rt rtr cbt ptt ft imt agent wt soat ffct".split()
_LABEL = re.compile(r"⟦(\w+):(.*?)⟧")


def made_up_key(shape, seed=0):
    draw = random.Random(seed)

    def some(count, letters=ascii_letters + digits):
        return "".join(draw.choices(letters, k=count - 1)) + "7"

    def armoured(kind, gap):
        begin, end = (f"-----{edge} {kind}PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
        return gap.join([begin, *(some(64, ascii_letters + digits + "+/") for _ in range(5)), some(10) + "==", end])

    def encoded(count):
        return some(count, ascii_letters + digits + "+/")

    def url_safe(count):
        return some(count, ascii_letters + digits + "_-")

    def web_token():
        return ".".join(["eyJ" + some(33), "eyJ" + some(70), some(43)])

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
        "jwt": web_token(),
        "pem": armoured("RSA ", "\n"),
        "pem_end": armoured("RSA ", "\n").split("\n", 3)[3],
        "pem_json": armoured("", "\\n"),
        "password": some(14),
        "password_marks": some(4) + "$" + some(4) + "&=" + some(3),
        "password_at": "P@" + some(9),
        "pem_slashes": armoured("", "\\n").replace("A7", "/7").replace("/", "\\/").replace("=", "\\u003d"),
        "aws_bearer": "ABIA" + some(16, ascii_uppercase + digits),
        "aws_context": "ACCA" + some(16, ascii_uppercase + digits),
        "aws_old": "A3T" + some(17, ascii_uppercase + digits),
        "aws_bedrock": "ABSK" + encoded(126) + "==",
        "aws_bedrock_short": "bedrock-api-" + "key-YmVkcm9jay5hbWF6b25hd3MuY29t" + encoded(500),
        "aws_session": "IQoJb3JpZ2lu" + encoded(700) + "=",
        "aws_session_old": "FwoGZXIvYXdz" + encoded(300),
        "aws_session_url": "IQoJb3JpZ2lu" + quote(encoded(700) + "=", safe=""),
        "aws_session_bare": encoded(300),
        "alibaba_secret": some(30),
        "tencent": "AKID" + some(32),
        "tencent_secret": some(32),
        "google_new": "AQ." + url_safe(50),
        "google_client": "GOCSPX-" + url_safe(28),
        "google_access": "ya29." + url_safe(200),
        "google_service": "ya29." + "c." + url_safe(200),
        "google_refresh": "1//0" + url_safe(99),
        "github_app": "ghs_" + some(6, digits) + "_" + web_token(),
        "gitlab_routed": "glpat-" + url_safe(40) + ".01." + some(9, digits + "abcxyz"),
        "gitlab_runner": "glrt-" + "t1_" + url_safe(30) + "." + some(9, digits + "abcxyz"),
        "gitlab_registration": "GR134" + "8941" + url_safe(20),
        "gitlab_session": some(32, digits + "abcdef"),
        **{f"gitlab_{prefix}": f"gl{prefix}-" + url_safe(40) for prefix in GITLAB_PREFIXES},
        "hub_organization": "api_org_" + some(34, ascii_letters),
        "pypi": "pypi-" + "AgEIcHlwaS5vcmc" + url_safe(150),
        "sendgrid": "SG." + url_safe(22) + "." + url_safe(43),
        "stripe_prod": "rk_prod_" + some(99),
        "stripe_hook": "whsec_" + some(32),
        "slack_app": "xapp-" + "-".join(["1", some(11, ascii_uppercase), some(13, digits), some(64)]),
        "slack_client": "xoxc-" + "-".join([*(some(12, digits) for _ in range(3)), some(64)]),
        "slack_cookie": "xoxd-" + quote(encoded(90) + "==", safe=""),
        "slack_config": "xoxe." + "xoxp-1-" + some(164),
        "slack_workspace": "xoxa-" + some(30, ascii_letters),
        "slack_hook": "hooks.slack" + ".com/services/" + "/".join(["T" + some(8), "B" + some(10), some(24)]),
        "slack_workflow": "hooks.slack" + ".com/workflows/" + "/".join([some(9), some(11), some(18), some(24)]),
        "slack_trigger": "hooks.slack" + ".com/triggers/" + "/".join([some(11), some(13), some(32)]),
        "jwt_base64": b64encode(("eyJhbGciOi" + web_token()).encode()).decode(),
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
