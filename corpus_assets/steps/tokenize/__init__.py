"""Tokenizing each text once, with the fastest engine that gives transformers' ids, in a form for every block size."""
