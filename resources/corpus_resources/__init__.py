"""Everything through which corpus-assets reaches the outside: storage, workers, tokenizers and the Hub.

`compute`, `hub`, `segmenter`, `storage` and `tokenizer` are Dagster resources. The rest need no Dagster, so that
workers and quick commands can use them.
"""
