"""Real servers on loopback: SeaweedFS for S3, a Dask cluster, and PostgreSQL."""

import http.client
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
from servers import free_port, kill, wait_for

ACCESS_KEY, SECRET_KEY, DATABASE_PASSWORD = "AKIAFORTESTSONLY", "s3-secret-for-tests", "pg-secret-for-tests"


def quietly(*command, **options):
    return psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)


class Seaweed:
    def __init__(self, folder):
        import botocore.config
        import botocore.session

        assert shutil.which("weed"), "these tests need SeaweedFS; see .ci/run"
        ports = {
            f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        }
        keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
        user = {"name": "tests", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        self._folder, self._process = folder, None
        self._command = [
            *"weed server -ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -s3 -s3.config=s3.json -s3.port.iceberg=0".split(),
            *"-master.telemetry=false -master.volumeSizeLimitMB=1000 -volume.max=1000 -volume.preStopSeconds=0".split(),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        url = f"http://127.0.0.1:{ports['s3.port']}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_ENDPOINT_URL": url,
        }
        config = botocore.config.Config(retries={"total_max_attempts": 1})
        self.client = botocore.session.Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=url,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            config=config,
        )

    def start(self):
        def takes_writes():
            with suppress(Exception):
                self.client.create_bucket(Bucket="probe")
            with suppress(Exception):
                return self.client.put_object(Bucket="probe", Key="probe", Body=bytes(10_000))

        self._process = quietly(*self._command, cwd=self._folder)
        wait_for(takes_writes)

    def stop(self):
        if self._process:
            kill(self._process)

    def new_bucket(self):
        self.client.create_bucket(Bucket=(name := f"b{uuid.uuid4().hex[:12]}"))
        return Bucket(self.client, name)


class Bucket:
    """Through a client that shares no code with the product's."""

    def __init__(self, client, name):
        self.client, self.name, self.url = client, name, f"s3://{name}"

    def write(self, key, content, **more):
        self.client.put_object(Bucket=self.name, Key=key, Body=content, **more)

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)

    def copy_in(self, folder, prefix):
        for path in filter(Path.is_file, folder.rglob("*")):
            self.write(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())

    def times(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return {item["Key"]: item["LastModified"] for page in pages for item in page.get("Contents", [])}

    def files(self, prefix=""):
        keys = (key for key in self.times(prefix) if not key.endswith("/"))
        return {
            key.removeprefix(prefix): self.client.get_object(Bucket=self.name, Key=key)["Body"].read() for key in keys
        }

    def published(self, out="out"):
        folders = ("datasets/", "megatron/", "bin/")
        return {top + name: data for top in folders for name, data in self.files(f"{out}/{top}").items()}


class _Gateway(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # for `Expect: 100-continue`

    def log_message(self, *_):
        pass

    def do_PUT(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        refusal = self.server.refuse(self)
        if refusal:
            status, code, headers = refusal
            data = f"<Error><Code>{code}</Code><Message>The gateway says {code}.</Message></Error>".encode()
        else:
            with closing(http.client.HTTPConnection(self.server.target)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                answer = connection.getresponse()
                status, headers, data = answer.status, dict(answer.getheaders()), answer.read()
        self.send_response(status)
        headers.pop("Transfer-Encoding", None)
        for name, value in ({"Content-Length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_DELETE = do_PUT


@contextmanager
def gateway(url, refuse):
    """A server before the S3 at this loopback URL. `refuse(request)` may answer with a status, a code and headers."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Gateway) as server:
        server.url, server.target = f"http://127.0.0.1:{server.server_port}", url.removeprefix("http://")
        server.refuse = refuse
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def unreliable(url):
    """A gateway that fails the first try of each part, as AWS does now and then."""
    tries = Counter()

    def first_tries(request):
        if "partNumber=" in request.path:
            tries[request.path] += 1
        if tries[request.path] != 1:
            return None
        time.sleep(0.2)
        return [(500, "InternalError", {}), (503, "SlowDown", {})][len(tries) % 2]

    with gateway(url, first_tries) as server:
        server.tries = tries
        yield server


@contextmanager
def dask_cluster(folder, threads=(1, 1), **options):
    """Its address and its processes, the scheduler first. No nanny starts a killed worker again."""
    from distributed import Client

    dask, address = [sys.executable, "-m", "dask"], f"tcp://127.0.0.1:{free_port()}"
    loopback = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--host", "127.0.0.1", "--no-nanny", "--local-directory", folder, *loopback]
    processes = [quietly(*dask, "scheduler", "--host", address, *loopback)]
    processes += [quietly(*dask, *worker, "--nthreads", count, **options) for count in threads]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            wait_for(lambda: len(client.nthreads()) == len(threads))
        yield address, processes
    finally:
        for process in processes:
            kill(process)


@contextmanager
def postgres():
    """Its URL. It will not run as root."""
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).parent
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(DATABASE_PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            subprocess.run(
                [programs / program, "-D", "data", *arguments],
                cwd=folder,
                user=user,
                check=True,
                stdout=subprocess.DEVNULL,
            )

        run(
            "initdb",
            "--username=dagster",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        )
        run("pg_ctl", "start", "--log=log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off")
        try:
            yield f"postgresql://dagster:{DATABASE_PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
