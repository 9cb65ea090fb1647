"""datatrove's filters or MinHash, from JSON lines to gzip JSON lines. Usage: PRESET|minhash RAW OUT WORKERS"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter
from peer_presets import PRESETS

if __name__ == "__main__":
    job, raw, out, workers = sys.argv[1:]
    cores, write = int(workers), JsonlWriter(f"{out}/kept")
    if job in PRESETS:
        stages = [(cores, [JsonlReader(raw), *PRESETS[job](), write])]
    else:
        stages = [
            (cores, [JsonlReader(raw), minhash.MinhashDedupSignature(f"{out}/signatures")]),
            (minhash.MinhashConfig().num_buckets, [minhash.MinhashDedupBuckets(f"{out}/signatures", f"{out}/pairs")]),
            (1, [minhash.MinhashDedupCluster(f"{out}/pairs", f"{out}/remove")]),
            (cores, [JsonlReader(raw), minhash.MinhashDedupFilter(f"{out}/remove"), write]),
        ]
    for number, (tasks, pipeline) in enumerate(stages):
        LocalPipelineExecutor(pipeline, tasks, min(tasks, cores), logging_dir=f"{out}/logs/{number}").run()
