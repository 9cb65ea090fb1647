"""Packing tokens into blocks: `concat` and `best-fit` place documents, and `compact` places whole records."""
