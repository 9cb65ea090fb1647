"""The job in datatrove: ftfy, a 1% split, gzip JSON lines, tokens. Usage: RAW OUT TOKENIZER WORKERS"""

import sys
import zlib

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.filters import LambdaFilter
from datatrove.pipeline.formatters import FTFYFormatter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import MegatronDocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    raw, out, tokenizer, workers = sys.argv[1:]
    end = "</s>" if "roberta" in tokenizer else "[SEP]" if "bert" in tokenizer else "<|endoftext|>"
    pipeline = [
        JsonlReader(raw),
        FTFYFormatter(fix_latin_ligatures=True, uncurl_quotes=False, fix_line_breaks=True, normalization="NFC"),
        LambdaFilter(lambda document: zlib.crc32(document.text.encode()) % 100 > 0, JsonlWriter(f"{out}/valid")),
        JsonlWriter(f"{out}/train"),
        MegatronDocumentTokenizer(f"{out}/tokens", tokenizer_name_or_path=tokenizer, eos_token=end),
    ]
    LocalPipelineExecutor(pipeline, tasks=int(workers), workers=int(workers), logging_dir=f"{out}/logs").run()
