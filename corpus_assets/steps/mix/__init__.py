"""Mixes: the blocks of all sources, drawn by their shares of tokens and written in the order of training."""
