"""Cleaning: each text as ftfy leaves it, with a pre-filter that keeps most texts from having to go through ftfy."""
