"""Deduplication across all sources, exact or by MinHash. It also keeps the text of valid sources out of train."""
