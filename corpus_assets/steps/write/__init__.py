"""Writing the datasets: shards of text as gzip JSON lines, and shards of blocks as Parquet or gzip JSON lines."""
