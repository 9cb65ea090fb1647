"""What datatrove's filters make of each JSON line: a reason, or the text that is kept.

Usage: PRESET [FINEWEB_2_CONFIG] < IN > OUT
"""

import json
import sys
from pathlib import Path

import yaml
from datatrove.data import Document
from datatrove.pipeline import filters

PRESETS = {
    "gopher": lambda: [filters.GopherQualityFilter(), filters.GopherRepetitionFilter()],
    "c4": lambda: [filters.C4QualityFilter()],
    "fineweb": lambda: [
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
    ],
}


def fineweb_2(config: Path) -> list:
    """FineWeb-2's filters, from one of its published files, such as ron_Latn.yml."""
    own, language = yaml.safe_load(config.read_text()), config.stem

    def given(*names: str) -> dict:
        return {"language": language} | {name: own[name] for name in names}

    off = dict.fromkeys(["dup_para_frac", "dup_line_char_frac", "dup_para_char_frac"], 0)
    words = given("min_avg_word_length", "max_avg_word_length", "max_non_alpha_words_ratio")
    return [
        filters.GopherRepetitionFilter(**off, **given("dup_line_frac", "top_n_grams", "dup_n_grams")),
        filters.GopherQualityFilter(stop_words=own["stopwords"], **words),
        filters.FineWebQualityFilter(
            short_line_thr=1, char_duplicates_ratio=0.1, **given("line_punct_thr", "new_line_ratio")
        ),
    ]


if __name__ == "__main__":
    steps = fineweb_2(Path(sys.argv[2])) if sys.argv[2:] else PRESETS[sys.argv[1]]()
    for line in sys.stdin.buffer:
        document = Document(json.loads(line)["text"], id="")
        verdicts = (step.filter(document) for step in steps)
        reason = next((verdict[1] for verdict in verdicts if verdict is not True), None)
        print(json.dumps({"reason": reason} if reason else {"text": document.text}))
