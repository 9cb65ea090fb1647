"""Real tokenizers, awkward text, and the plain ways to do what the product does fast."""

import json
import random
import textwrap
from functools import cache
from pathlib import Path

import ftfy
import tokenizers
from transformers import AutoTokenizer, BertTokenizer, PreTrainedTokenizerFast

from corpus_assets.config import Branch
from corpus_assets.steps.tokenize.engines import engines_of
from corpus_assets.steps.tokenize.freezing.freeze import freeze

GPT2 = "openai-community/gpt2"
BERT = "google-bert/bert-base-uncased"
BERT_CHINESE = "google-bert/bert-base-chinese"
ROBERTA = "FacebookAI/roberta-base"
T5 = "google-t5/t5-small"
SMOLLM = "HuggingFaceTB/SmolLM2-135M"
XLMR = "FacebookAI/xlm-roberta-base"
PHRASES = "a BPE whose tokens span spaces"
LINE_ENDS = "a BPE that joins line feeds to the marks before them, as Qwen's and Llama 3's do"
PREFIXED = "a BPE that puts a space before a text, as Llama 2's does"

SENTENCES = [
    line
    for path in sorted((Path(__file__).parents[2] / "corpus_assets/sample/raw").glob("*/*.txt"))
    for line in path.read_text("utf-8").split("\n")
    if line
]
_WORDS = sorted({word for sentence in SENTENCES for word in sentence.split()})
_ODD_WORDS = (
    "'s 're 1234567 ... \u0301x e\u0301 \u200b \u200d ﷺ 😀 👩\u200d💻 𠮷野家 ｶﾞ क्षि ไทย \u0600 ##ing ▁ Ġ ¨".split()
)
_GAPS = [" "] * 20 + ["", "  ", "\n", "\n\n", "\t", " \n", "\xa0", "\u3000", " \u2003 "]


def plain_clean(text, **options):
    return ftfy.fix_text(text.strip(), **{"fix_character_width": False, "uncurl_quotes": False} | options).strip()


def awkward_records(seed, count, longest=120):
    draw = random.Random(seed)

    def word():
        return draw.choice(
            draw.choices([_WORDS, _ODD_WORDS, ["x9" * 70, "的一是" * 30, "".join(SENTENCES[:12])]], [90, 9, 1])[0]
        )

    lengths = [draw.choice([1, 1, 2, 3, 5, 8, 13, longest]) for _ in range(count)]
    return ["".join(word() + draw.choice(_GAPS) for _ in range(length)).strip() for length in lengths]


@cache
def tokenizer(name):
    if name in (LINE_ENDS, PREFIXED):
        return _trained_on_lines(name)
    if name != PHRASES:
        return AutoTokenizer.from_pretrained(name)
    model = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    model.train_from_iterator(
        SENTENCES, tokenizers.trainers.BpeTrainer(vocab_size=900, special_tokens=["<unk>", "</s>"])
    )
    return PreTrainedTokenizerFast(tokenizer_object=model, unk_token="<unk>", eos_token="</s>")


def _trained_on_lines(name):
    model, pre = tokenizers.Tokenizer(tokenizers.models.BPE()), tokenizers.pre_tokenizers
    if name == LINE_ENDS:
        words = tokenizers.Regex(r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+")
        model.pre_tokenizer = pre.Sequence([pre.Split(words, "isolated"), pre.ByteLevel(False, use_regex=False)])
        model.decoder = tokenizers.decoders.ByteLevel()
    else:
        model.pre_tokenizer = pre.Metaspace(prepend_scheme="first")
        model.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first")
    alphabet = pre.ByteLevel.alphabet() if name == LINE_ENDS else []
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=1500, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet)
    model.train_from_iterator([book(0, 30_000, layout) for layout in LAYOUTS], trainer)
    model.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(tokenizer_object=model, bos_token="<s>", eos_token="</s>")


LAYOUTS = ("wrapped", "sentences", "play", "chinese")


def book(seed, size, layout):
    """A text of about `size` bytes that needs no cleaning, and in which no paragraph recurs."""
    draw, parts = random.Random(seed), []
    clean = [*map(plain_clean, SENTENCES)]
    words = [*" ".join(filter(str.isascii, clean)).replace(".", "").split(), "știință", "„bună”", "It’s"]
    clauses = "".join(line for line in clean if "。" in line).replace("。", "，").split("，")

    def sentence():
        if layout == "chinese":
            return "，".join(draw.choices(clauses, k=3)) + "。"
        return " ".join(draw.choices(words, k=draw.randint(3, 20))) + draw.choice("...?!")

    while (size := size - len((parts[-1] if parts else "").encode())) > 0:
        sentences = [sentence() for _ in range(draw.choice([1, 2, 5, 12]))]
        parts.append(
            {
                "wrapped": textwrap.fill(" ".join(sentences), 72) + draw.choice(["\n\n", "\n\n", "\n\n\n"]),
                "sentences": "\n".join(sentences) + "\n",
                "play": f"  {draw.choice(['KING', 'GUARD'])}:\n\t" + "\n    ".join(sentences) + "\n\n",
                "chinese": "\u3000\u3000" + "".join(sentences[:3]) + "\n",
            }[layout]
        )
    return "".join(parts).rstrip()


def documents_in(blocks):
    """The ids of each document, from blocks that were packed by `concat`."""
    ids = [id_ for block in blocks for id_ in block["input_ids"]]
    ends = [at + 1 for at, id_ in enumerate(ids) if id_ == ids[-1]]
    return [ids[start:end] for start, end in zip([0, *ends], ends, strict=False)]


@cache
def engines(name, **settings):
    definition, traits = freeze(tokenizer(name), Branch(name=name, **settings))
    return traits, engines_of(definition, traits)


def frozen(name, **settings):
    """The traits, and the engine that it names."""
    traits, load = engines(name, **settings)
    return traits, load(traits.engine)


def ids_of(name, text):
    return tokenizer(name)(text, split_special_tokens=True, verbose=False)["input_ids"]


def jsonl(texts, key="text"):
    return "".join(json.dumps({key: text}) + "\n" for text in texts)


def check_compact(blocks, records, name, size, joiner=" "):
    """Blocks are exact, fit, are full, and hold every record in order."""
    for block in blocks:
        assert block["text"]
        assert block["input_ids"] == ids_of(name, block["text"])
        assert len(block["input_ids"]) <= size
    texts = iter(block["text"] for block in blocks)
    text, held = "", 0  # the block at hand, and how much of it the records so far explain
    for record in records:
        too_long = len(ids_of(name, record)) > size
        if held < len(text):
            assert not too_long
            assert text[held:].startswith(joiner + record)
            held += len(joiner + record)
            continue
        assert too_long or not text or len(ids_of(name, text + joiner + record)) > size
        text = next(texts)
        while not text.startswith(record):
            assert too_long
            assert record.startswith(text)
            record, text = record.removeprefix(text), next(texts)
            if record[0] == " " and not record[1].isspace() and text[0] != " ":
                record = record[1:]
        held = len(record)
    assert held == len(text)
    assert next(texts, None) is None


def is_chinese(character):
    return (
        len(tokenizer(BERT_CHINESE).backend_tokenizer.normalizer.normalize_str(character)) == 3 and character > "\u3000"
    )


def plain_segment_info(text, continuing, wordpiece):
    """`continuing` holds the indexes of the characters of `text` that do not begin a segmenter's word."""
    encoding = wordpiece(text, split_special_tokens=True, return_offsets_mapping=True, verbose=False)
    info = [
        int(token.startswith("##") or (start in continuing and is_chinese(text[start])))
        for token, (start, _) in zip(encoding.tokens(), encoding["offset_mapping"], strict=True)
    ]
    return [-1, 0, *info[2:-1], -1] if len(info) > 2 else [-1, -1]


@cache
def without_chinese_pieces():
    """A vocabulary like ERNIE 3.0's."""
    tokens = tokenizer(BERT_CHINESE).convert_ids_to_tokens(range(len(tokenizer(BERT_CHINESE))))
    kept = [token for token in tokens if not (token.startswith("##") and "\u4e00" <= token[2:] <= "\u9fff")]
    return BertTokenizer(
        vocab={token: id_ for id_, token in enumerate(kept)}, do_lower_case=False, model_max_length=512
    )


def web_page(seed, mark="Ana Pop"):
    """Prose that passes every preset, with lines that C4's rules remove or change."""
    draw = random.Random(seed)
    words = "harbour ferry morning village carried between across weather captain market letter window garden".split()

    def sentence():
        a, b, c, d, e, f = draw.sample(words, 6)
        return f"The {a} of {b} and {c} have gone to {d} with {e} that {f} {draw.randrange(10**6):x}ly."

    lines = [f"{sentence()} {sentence()}" for _ in range(5)]
    lines[2] = f"“{mark}” wrote[1] from ana{seed}@example.ro. {lines[2]}"
    return "\n".join(["Home", *lines[:3], f"Page {seed}", *lines[3:], "This site uses cookies to work."])
