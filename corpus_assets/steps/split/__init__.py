"""The split into train and valid, by a seeded hash of each document's text."""
