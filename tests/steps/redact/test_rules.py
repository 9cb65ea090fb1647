"""What is taken for personal data, and that the fast path finds the same."""

import random
import re
from collections import Counter

import pyarrow as pa
import pytest
from labelled import GITLAB_PREFIXES, KINDS, labelled, made_up_key, score

from corpus_assets.pipeline import check_settings
from corpus_assets.steps.redact.excerpts import redact_excerpt
from corpus_assets.steps.redact.prefilter import redact_column
from corpus_assets.steps.redact.settings import Redact
from corpus_assets.steps.sensitive.plain import FOLDED, redact, values_in

TEXTS = [text for part in ("tuning", "held_out") for text, _ in labelled(part)]


def test_the_rules_agree_with_the_labels_that_they_were_tuned_on():
    counts, errors = score("tuning")
    assert [value for _, value, _ in errors] == ["carol [at] example [dot] com"]  # a stated limit
    assert all(counts[kind]["right"] > 10 for kind in KINDS)


def test_precision_and_recall_on_the_other_labels():
    total = sum(score("held_out")[0].values(), Counter())
    assert total["right"] / (total["right"] + total["wrong"]) > 0.97
    assert total["right"] / (total["right"] + total["missed"]) > 0.9


def test_only_the_named_kinds_go():
    text = f"ana@example.ro, 93.41.177.12, 0722 123 456, {made_up_key('aws')}"
    assert redact(text, KINDS) == "<EMAIL>, <IP>, <PHONE>, <SECRET>"
    assert redact(text, ["ip"]) == text.replace("93.41.177.12", "<IP>")


@pytest.mark.parametrize("seed", range(4))
def test_the_fast_path_equals_the_plain_one(seed):
    draw, unfolded = random.Random(seed), [(plain, wide) for wide, plain in FOLDED.items()]

    def damaged(text):
        start, end = sorted(draw.choices(range(len(text) + 1), k=2))
        return draw.choice(
            [text, text[start:], text[:end], text[:start] + text[end:], text.replace(*draw.choice(unfolded))]
        )

    def joined():
        return draw.choice(["", " ", "\n", "\n\n", "。"]).join(
            map(damaged, draw.choices(TEXTS, k=draw.choice([1, 1, 4])))
        )

    texts, kinds, counts = [joined() for _ in range(400)], KINDS if seed else ["phone"], Counter()
    found = redact_column(pa.array([None, *texts], pa.large_string()), kinds, counts).to_pylist()
    assert found == [None, *(redact(text, kinds) for text in texts)]
    assert counts == Counter(kind for text in texts for _, _, kind in values_in(text, kinds))


def test_no_cut_leaves_a_part_of_a_value():
    for text, _ in labelled("tuning"):
        for start, end, _ in values_in(text, KINDS):
            for at in range(start + 1, end, 1 + (end - start) // 30):
                head, tail = redact_excerpt(text[:at] + "…", KINDS), redact_excerpt("…" + text[at:], KINDS)
                shown = re.sub("<[A-Z]+>", "", head), re.sub("<[A-Z]+>", "", tail)
                if "PRIVATE" not in text[start:end]:
                    assert not shown[0].removesuffix("…").endswith(text[start:at].strip()) or at - start < 3
                    assert not shown[1].removeprefix("…").lstrip().startswith(text[at:end].strip()) or end - at < 3
                else:
                    assert not re.search(r"[\w+/]{16}", shown[0])


def both_ways(text):
    redacted = redact(text, KINDS)
    assert redact_column(pa.array([text]), KINDS, Counter())[0].as_py() == redacted
    return redacted


PREFIXED = """aws_bearer aws_context aws_old aws_bedrock aws_bedrock_short aws_session aws_session_old aws_session_url
    tencent google_new google_client google_access google_service google_refresh github_app gitlab_routed gitlab_runner
    gitlab_registration hub_organization pypi sendgrid stripe_prod stripe_hook slack_app slack_client slack_cookie
    slack_config slack_workspace slack_hook slack_workflow slack_trigger jwt_base64 pem_slashes""".split()


@pytest.mark.parametrize("shape", [*PREFIXED, *(f"gitlab_{prefix}" for prefix in GITLAB_PREFIXES)])
def test_a_key_goes_whole_wherever_it_stands(shape):
    for seed, place in enumerate(["{}", "It is {}.", '"a\\n{}\\nb"', "密钥是{}，", "?key={}&a=b", "KEY={}\nNEXT=1"]):
        assert both_ways(place.format(made_up_key(shape, seed))) == place.format("<SECRET>")
    key = made_up_key(shape)
    assert both_ways('"' + re.sub(r"(?<!\\)/", r"\\/", key) + '"') == '"<SECRET>"'
    for cut in range(1, len(key), 7):
        shown = redact_excerpt(f"a {key[:cut]}…", KINDS) + redact_excerpt(f"…{key[cut:]} b", KINDS)
        assert not re.search("[0-9A-Za-z]{8}", shown)


@pytest.mark.parametrize(
    "text",
    [
        "CREATE TABLE a; primer ACCATTGCAGGTCATGCAAT; ghs_hazard_statement_codes_of_all_the_known_substances",
        "secret_key = readTheSecretKeyFromTheEnvironment; session_token = get_session_token()",
        "postgres://app:$DB_PASSWORD_1@db/app, mysql://app:${PASSWORD_1}@db and redis://:$(cat pass1234)@db",
        "Tokens begin with ya29. or AQ., glrt-..., xapp-... or whsec_...",
    ],
    ids=range(4),
)
def test_what_only_resembles_a_key_stays(text):
    assert both_ways(text) == text


@pytest.mark.parametrize(
    "place",
    [
        *["check(size, {})", "f(g(a), {}, b)", "f({})", "x = {}", "x = (a, {})", "if n > {}:", "n % {}", "{} * 2"],
        *["    return {}", "case {}:", "#define MOST {}", "long n = a ? b : {};", "self.call(a, {})", "call({})"],
        *['{{"bytes": {}}}', '"used": {},', "max_size: {}", "{{a:{},b:1}}", "[a, {}]", "[\n  {},\n  1\n]"],
        *["3 {} 0.5", "1,{},7", "{}\t12\t0.25", "It took {} ns.", "共{}字节"],
        *["seconds = round(now - then) / {}", "a = {{\n  ivory: {},\n}}"],
    ],
)
def test_a_bare_number_in_code_or_data_stays(place):
    for number in ("17179869184", "13094304034"):
        assert both_ways(place.format(number)) == place.format(number)


@pytest.mark.parametrize("number", ["17179869184", "17179869183", "+17179869184", "15032385536", "13999999999"])
def test_a_round_number_stays_unless_it_is_called_a_phone_number(number):
    for place in ("{}", 'size="{}"', "最大值是{}。", "The limit is {} or so."):
        assert both_ways(place.format(number)) == place.format(number)
    assert both_ways(f"Phone: {number}") == "Phone: <PHONE>"


@pytest.mark.parametrize(
    "place",
    [
        *["{}", "王先生{}", "王先生({})，李女士", "王先生: {}", "[王先生, {}]", "{}/{}", "{}, {}, {}", "1. 张三 {} 25"],
        *[
            "Mr Wang ({}), our guide",
            "Ask Wang, {}; he knows.",
            "Wang: {}",
            "Wang - {}",
            "| Wang | {} |",
            "7,Wang,{},25",
        ],
        *[
            'send("{}")',
            'users = ["{}", "{}"]',
            '"contact": {},',
            "phone = {};",
            'a = "Ask Wang on {}"',
            "cell: {}",
            "Room 12 {}",
        ],
        *["Li: {}, Wang: {};", "  Wang: {}", "{} / {}", "Li ({}), {}", "Account: {}", "Person(s): {}"],
    ],
)
def test_a_bare_mobile_number_goes(place):
    assert both_ways(place.replace("{}", "13812345678")) == place.replace("{}", "<PHONE>")


def test_a_bare_table_redacts_all_kinds_and_no_table_none():
    assert check_settings({"redact": {}})[Redact].kinds == ["email", "ip", "phone", "secret"]
    assert not check_settings({})[Redact].is_on
    assert not check_settings(check_settings({}).model_dump())[Redact].is_on


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        (f"?next=%3Ftoken%3D{made_up_key('github')}&tel=%2B40722111222%26", "?next=%3Ftoken%3D<SECRET>&tel=<PHONE>%26"),
        ("/?q=ip%3D93.41.177.12", "/?q=ip%3D<IP>"),
        ("Phone | 9876 5432", "Phone | <PHONE>"),
        ("0722 / 987 654", "<PHONE>"),
        *((text, text) for text in ["Version | 4.52.118.7", "Order | 13800138000", "root@debian.local:~#"]),
    ],
    ids=range(7),
)
def test_values_in_urls_and_in_rows_of_tables(text, redacted):
    assert redact(text, KINDS) == redact_column(pa.array([text]), KINDS, Counter())[0].as_py() == redacted


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('  "', '\\n" +'),
        ('  + "', '\\n"'),
        ('"', '\\n" \\'),
        ('        key.append("', '\\r\\n");'),
        ("echo '", "' >> key.pem"),
        ("<p>", "<br></p>"),
        *((mark, "") for mark in ("# ", "// ", " * ", "-- ", "+", "-")),
    ],
)
def test_a_private_key_goes_whatever_stands_around_its_lines(before, after):
    key = made_up_key("pem").split("\n")
    lines = [before + line + after for line in key]
    texts = ["\n".join(["Why?", *part, "Thanks."]) for part in (lines, lines[:3], lines[3:])]
    redacted = [redact(text, KINDS) for text in texts]
    assert redacted == redact_column(pa.array(texts), KINDS, Counter()).to_pylist()
    assert redacted[0] == f"Why?\n{before}<SECRET>{after}\nThanks."
    assert not [line for line in key[1:-1] for text in redacted if line[1:] in text]


def test_code_that_parses_keys_and_a_certificate_beside_a_key_stay():
    begin, *body, end = made_up_key("pem").split("\n")
    code = f'if line == "{begin}":\n    commit = "{"3fa9" * 10}"'
    certificate = "\n".join(["-----BEGIN CERTIFICATE-----", *body, "-----END CERTIFICATE-----"])
    assert redact(code, KINDS) == code
    assert (
        redact("\n".join([certificate, begin, *body, end, certificate]), KINDS).split("\n<SECRET>\n")
        == [certificate] * 2
    )
