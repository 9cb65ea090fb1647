"""A book that hangs, crashes or expands without bound costs one bad record, and leaves no process behind."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from books import endless_pdf, epub_members, zip_of

from corpus_assets.errors import BadRecordError, PassingError
from corpus_assets.steps.read.formats.books import isolation
from corpus_assets.steps.read.formats.books.isolation import Limits, parse

BOOKS, UNRULY = "corpus_assets.steps.read.formats.books", "unruly_parser"
AMPLE, SMALL = Limits(60), Limits(60, memory_bytes=20_000_000)


def test_each_fault_is_a_bad_record_and_one_server_outlives_them(tmp_path):
    server = parse(UNRULY, b"name the server", AMPLE).text
    bomb = zip_of(epub_members({"a.xhtml": " " * 30_000_000}))
    for module, data, limits, problem in [
        (UNRULY, f"spin {tmp_path}/pid".encode(), Limits(1), "takes over 1 s"),
        (UNRULY, b"signal %d" % signal.SIGSEGV, AMPLE, "its parser crashed"),
        (UNRULY, b"write 64000001", AMPLE, "its text is over the limit of 64 MB"),
        (f"{BOOKS}.epub", bomb, SMALL, "takes over 20 MB of memory"),
        (f"{BOOKS}.epub", bomb[:-30], AMPLE, "damaged.*not a zip file"),
        (f"{BOOKS}.pdf", endless_pdf(), SMALL, "takes over 20 MB of memory"),
    ]:
        with pytest.raises(BadRecordError, match=problem):
            parse(module, data, limits)
    with pytest.raises(PassingError, match="was killed"):
        parse(UNRULY, b"signal %d" % signal.SIGKILL, AMPLE)
    assert parse(UNRULY, b"name the server", AMPLE).text == server
    assert not psutil.Process(int(server)).children()


@pytest.mark.slow
def test_a_parser_that_waits_is_ended_too():
    with pytest.raises(BadRecordError, match="takes over 1 s"):
        parse(UNRULY, b"sleep", Limits(1))


@pytest.mark.slow
def test_a_killed_worker_takes_its_parser_with_it(tmp_path):
    note = tmp_path / "pid"
    script = f"from {isolation.__name__} import *; parse({UNRULY!r}, b'spin {note}', Limits(600))"
    worker = subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
    while not (note.exists() and note.read_text()):
        assert worker.poll() is None
        time.sleep(0.05)
    family = psutil.Process(worker.pid).children(recursive=True)
    assert int(note.read_text()) in [process.pid for process in family]
    worker.kill()
    worker.wait()
    _, left = psutil.wait_procs(family, timeout=5)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)
