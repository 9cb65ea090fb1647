"""FineWeb's recipe in datatrove, from WARC to gzip JSON lines and tokens. Usage: RAW OUT TOKENIZER WORKERS

Its URL filter and its language filter are left out, since both download data when they start.
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.tokens import MegatronDocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter

if __name__ == "__main__":
    raw, out, tokenizer, workers = sys.argv[1:]
    cores, filtered = int(workers), f"{out}/filtered"
    filtering = [
        WarcReader(raw),
        Trafilatura(favour_precision=True, timeout=10),  # the default of 1 s also limits the import of trafilatura
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
        JsonlWriter(filtered),
    ]
    writing = [
        JsonlReader(filtered),
        minhash.MinhashDedupFilter(f"{out}/remove"),
        JsonlWriter(f"{out}/kept"),
        MegatronDocumentTokenizer(f"{out}/tokens", tokenizer_name_or_path=tokenizer, eos_token="<|endoftext|>"),
    ]
    stages = [
        (cores, filtering),
        (cores, [JsonlReader(filtered), minhash.MinhashDedupSignature(f"{out}/signatures")]),
        (minhash.MinhashConfig().num_buckets, [minhash.MinhashDedupBuckets(f"{out}/signatures", f"{out}/pairs")]),
        (1, [minhash.MinhashDedupCluster(f"{out}/pairs", f"{out}/remove")]),
        (cores, writing),
    ]
    for number, (tasks, pipeline) in enumerate(stages):
        LocalPipelineExecutor(pipeline, tasks, min(tasks, cores), logging_dir=f"{out}/logs/{number}").run()
