"""A real Dagster webserver and daemon on a free loopback port, and a real browser."""

import json
import secrets
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil

QUIET_BROWSER = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.5)
    return value


def graphql(url, query):
    request = urllib.request.Request(
        f"{url}/graphql", json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
    )
    with suppress(OSError), urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)["data"]


def assets(url):
    query = "{ assetNodes { assetKey { path } partitionKeys partitionStats { numMaterialized } } }"
    return {"/".join(node["assetKey"]["path"]): node for node in (graphql(url, query) or {}).get("assetNodes", [])}


def free_port():
    """Below the ports that the system hands out, so that no connection takes it before its server is up."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", secrets.choice(range(10_000, 32_000)))) as probe:
            return probe.getsockname()[1]


@contextmanager
def serving(*command, cwd, stderr=None):
    port = free_port()
    server = psutil.Popen([*map(str, command), "--port", str(port)], cwd=cwd, stdin=subprocess.DEVNULL, stderr=stderr)
    try:
        url = f"http://127.0.0.1:{port}"
        wait_for(lambda: assets(url))
        yield url, server
    finally:
        kill(server)


def kill(parent):
    with suppress(psutil.NoSuchProcess):
        for process in [*parent.children(recursive=True), parent]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    parent.wait()


@contextmanager
def browser_page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1600, "height": 800})
        page.set_default_timeout(60_000)
        yield page
        browser.close()
