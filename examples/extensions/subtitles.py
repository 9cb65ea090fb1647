"""An input format: SubRip subtitles, with a record for the text of each cue."""

from itertools import groupby
from typing import IO

from corpus_assets.errors import BadRecordError
from corpus_assets.steps.read.formats.rows import Format, Rows, text_lines, text_row
from corpus_assets.steps.read.settings import Read


def cue_rows(stream: IO[bytes], settings: Read) -> Rows:
    for is_blank, lines in groupby(text_lines(stream), lambda line: line[1].isspace()):
        if not is_blank:
            numbers, texts = zip(*lines, strict=True)
            if len(texts) < 3 or "-->" not in texts[1]:
                raise BadRecordError(numbers[0], "a cue needs a number, its times and its text, each on a line.")
            yield text_row(numbers[2], "".join(texts[2:]), settings)


SUBTITLES = Format(name="srt", endings=[".srt"], label="subtitles", rows=cue_rows)
