"""Shards of blocks as Parquet whose pages can be read alone, so that a rank fetches and decodes only its own rows.

Arrow reads no less than a row group, and small row groups make a shard larger and every reader slower. Its writer is
also slower over token ids. So `write` lays the pages out itself, and `read` finds them by an `index`.
Any reader of Parquet takes the files, and needs no index.
"""
