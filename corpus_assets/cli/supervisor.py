"""Supervises a command until standard input closes, which happens even when the parent process is killed.

Dagster leaves runs and code servers behind when it is told to end, and prints tracebacks as it goes. So all its
processes are ended from here, and from then on their output is dropped.
"""

import os
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

from corpus_assets.cli.run_log import shortened

_GRACE_SECONDS = 10


def supervise(command: list[str]) -> int:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    ending = threading.Event()

    def relay() -> None:
        for line in shortened(line.decode(errors="replace") for line in server.stdout or ()):
            if not ending.is_set():
                with suppress(OSError):
                    os.write(sys.stderr.fileno(), line.encode())

    def wait_for_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        ending.set()

    for task in (relay, wait_for_parent):
        threading.Thread(target=task, daemon=True).start()
    while not ending.wait(0.5) and server.poll() is None:
        pass
    processes = psutil.Process().children(recursive=True)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
    for process in psutil.wait_procs(processes, _GRACE_SECONDS)[1]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return server.returncode or 0


if __name__ == "__main__":
    sys.exit(supervise(sys.argv[1:]))
