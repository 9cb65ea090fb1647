"""The job in datatrove: ftfy, a 1% split, gzip JSON lines, tokens. Usage: RAW OUT TOKENIZER WORKERS [gigatoken]"""

import sys
import zlib

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.filters import LambdaFilter
from datatrove.pipeline.formatters import FTFYFormatter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import MegatronDocumentTokenizer
from datatrove.pipeline.tokens.megatron_tokenizer import MegatronTokenizedFile
from datatrove.pipeline.writers import JsonlWriter


class GigatokenTokenizer(MegatronDocumentTokenizer):
    """The same files, with gigatoken's arrays in place of the lists of `tokenizers`."""

    def write_tokens(self, data, filename):
        import gigatoken
        import numpy as np

        encode = gigatoken.Tokenizer.from_json(self.tokenizer.to_str()).backend.encode
        end = np.array([self.tokenizer.token_to_id(self.eos_token)], np.uint32)
        file = MegatronTokenizedFile(self.output_folder, filename, token_size=self.token_size)
        for document in data:
            file.write(np.concatenate([encode(document.text), end]))
        file.close()
        return file


if __name__ == "__main__":
    raw, out, tokenizer, workers, *engine = sys.argv[1:]
    end = "</s>" if "roberta" in tokenizer else "[SEP]" if "bert" in tokenizer else "<|endoftext|>"
    pipeline = [
        JsonlReader(raw),
        FTFYFormatter(fix_latin_ligatures=True, uncurl_quotes=False, fix_line_breaks=True, normalization="NFC"),
        LambdaFilter(lambda document: zlib.crc32(document.text.encode()) % 100 > 0, JsonlWriter(f"{out}/valid")),
        JsonlWriter(f"{out}/train"),
        (GigatokenTokenizer if engine else MegatronDocumentTokenizer)(f"{out}/tokens", None, tokenizer, end),
    ]
    LocalPipelineExecutor(pipeline, tasks=int(workers), workers=int(workers), logging_dir=f"{out}/logs").run()
