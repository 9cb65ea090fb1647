"""Chat templates of several families, conversations for them, and the masks that transformers gives by marks."""

import copy
import json
import random
from itertools import groupby

import numpy as np
from reference import LINE_ENDS, PREFIXED, SENTENCES, SMOLLM, awkward_records, tokenizer
from tokenizers import AddedToken

# What the assistant generates stands between ⟦ and ⟧. A stock template has nothing there, and a marked one its marks.
_CALLS = "{% for call in m.tool_calls or [] %}<call>{{ call.function | tojson }}</call>{% endfor %}"
CHATML = (
    "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    f"{{% if m.role == 'assistant' %}}⟦{{{{ m.content }}}}{_CALLS}<|im_end|>⟧"
    "{% else %}{{ m.content }}<|im_end|>{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# It keeps only the last turn's reasoning, and writes an empty block where that has none.
THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% set parts = m.content.split('</think>') %}"
    "{% set thought = m.reasoning_content or (parts[0].replace('<think>', '') if parts[1:] else '') %}"
    "{% if m.role != 'assistant' %}{{ m.content }}<|im_end|>{% else %}"
    "{% if loop.last and not thought %}<think>\n\n</think>\n\n{% endif %}"
    "⟦{% if loop.last and thought %}<think>\n{{ thought }}\n</think>\n\n{% endif %}"
    f"{{{{ parts[-1] | trim }}}}{_CALLS}<|im_end|>⟧{{% endif %}}{{{{ '\\n' }}}}{{% endfor %}}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
HEADERS = (
    "{{ bos_token }}{% for m in messages %}{{ '<|head|>' + m.role + '<|body|>\\n\\n' }}"
    f"{{% if m.role == 'assistant' %}}⟦{{{{ m.content | trim }}}}{_CALLS}<|stop|>⟧"
    "{% else %}{{ m.content | trim }}<|stop|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|head|>assistant<|body|>\\n\\n' }}{% endif %}"
)
# A turn may be two messages, and ends in one of three ways.
CHANNELS = (
    "<|head|>system<|body|>It is {{ strftime_now('%d %B %Y') }}.<|stop|>{% for m in messages %}<|head|>{{ m.role }}"
    "{% if m.role != 'assistant' %}<|body|>{{ m.content | tojson }}<|stop|>{% else %}"
    "⟦{% if m.thinking %} thinks<|body|>{{ m.thinking }}<|stop|><|head|>assistant{% endif %}"
    f" says<|body|>{{{{ m.content }}}}{_CALLS}"
    "{{ '<|ask|>' if m.tool_calls else '<|done|>' if loop.last else '<|stop|>' }}⟧{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|head|>assistant{% endif %}"
)
# Only words open a turn, and there is no generation prompt.
WORDS = (
    "{% for m in messages %}{% if m.role == 'assistant' %}{{ '\\nAnswer: ' }}"
    f"⟦{{{{ m.content }}}}{_CALLS}{{{{ eos_token }}}}⟧"
    "{% else %}{{ '\\n' + m.role + ': ' + m.content }}{% endif %}{% endfor %}"
)
TOKENS = ["<|im_start|>", "<|im_end|>", "<|head|>", "<|body|>", "<|stop|>", "<|ask|>", "<|done|>"]
WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "Tells the weather in a town.",
        "parameters": {"type": "object", "properties": {"town": {"type": "string"}}, "required": ["town"]},
    },
}


def stock(template):
    return template.replace("⟦", "{# #}").replace("⟧", "{# #}")


def marked(template):
    return template.replace("⟦", "{% generation %}").replace("⟧", "{% endgeneration %}")


def chat_model(folder, template, base=LINE_ENDS, tokens=TOKENS, **flags):
    """Save a tokenizer that has a template and its special tokens, and return it."""
    model = copy.deepcopy(tokenizer(base))
    model.add_tokens([AddedToken(token, special=True, normalized=False, **flags) for token in tokens], True)
    model.add_tokens(["<think>", "</think>"])
    model.chat_template = template
    model.save_pretrained(folder)
    return type(model).from_pretrained(folder) if base in (SMOLLM, PREFIXED) else model


def talk(*said):
    """Messages of a user and the assistant, in turns."""
    return [{"role": ("user", "assistant")[at % 2], "content": content} for at, content in enumerate(said)]


def call(name="weather", **arguments):
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def conversations(seed, count, with_tools=True, awkward=True):
    draw = random.Random(seed)
    texts = [text for text in awkward_records(seed, 200, 30) if text.strip()] if awkward else SENTENCES

    def said():
        return draw.choice(["", "", "", " ", "\n"]) + draw.choice(texts) + draw.choice(["", "", "", " ", "\n\n"])

    def row(number):
        messages, uses_tools = [], with_tools and draw.random() < 0.4
        if draw.random() < 0.3:
            messages.append({"role": "system", "content": said()})
        for _ in range(draw.randint(1, 3)):
            messages.append({"role": "user", "content": f"{said()} {number}"})
            if uses_tools and draw.random() < 0.7:
                messages.append({"role": "assistant", "content": "", "tool_calls": [call(town=said())]})
                messages.append({"role": "tool", "content": said()})
            thought = dict.fromkeys(["reasoning_content", "thinking"], said()) if draw.random() < 0.3 else {}
            messages.append({"role": "assistant", "content": said(), **thought})
        return {"messages": messages, "tools": [WEATHER] if uses_tools else None}

    return [*map(row, range(count))]


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def by_marks(model, row, template):
    """The ids and the mask that transformers gives with a marked template."""
    encoded = model.apply_chat_template(
        row["messages"], row.get("tools"), chat_template=template, return_dict=True, return_assistant_tokens_mask=True
    )
    return tuple(encoded["input_ids"]), tuple(encoded["assistant_masks"])


def documents(blocks):
    """The ids and the mask of each document in some blocks."""
    found = []
    for block in blocks:
        cuts = np.cumsum(block["seq_lengths"])[:-1]
        pieces = (np.split(np.array(block[column]), cuts) for column in ("input_ids", "loss_mask"))
        found += [(tuple(ids.tolist()), tuple(mask.tolist())) for ids, mask in zip(*pieces, strict=True)]
    return found


def shown(model, document):
    """A document's text, with its learned parts between ⟦ and ⟧."""
    runs = groupby(zip(*document, strict=True), lambda token: token[1])
    texts = ((is_learned, model.decode([id_ for id_, _ in run])) for is_learned, run in runs)
    return "".join(f"⟦{text}⟧" if is_learned else text for is_learned, text in texts)
