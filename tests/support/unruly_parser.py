"""A parser of books that does what the file says."""

import os
import time
from pathlib import Path

from corpus_assets.steps.read.formats.books.book import Book


def read_book(data):
    order, _, argument = data.decode().partition(" ")
    if order == "spin":
        Path(argument).write_text(str(os.getpid()))
        while True:
            pass
    if order == "sleep":
        time.sleep(600)
    if order == "signal":
        os.kill(os.getpid(), int(argument))
    return Book(bytes(int(argument)) if order == "write" else str(os.getppid()).encode())
