"""Freezing turns a transformers tokenizer into a tokenizer.json and its traits, which are all that workers need."""
