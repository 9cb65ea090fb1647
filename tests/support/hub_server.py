"""A Hub on loopback, as far as huggingface_hub and `datasets` use it for datasets. It speaks Git LFS, not Xet."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

TOKEN = "hf_secretForTests"
_PAGE = 3
_REPO = r"(?P<name>[^/]+/[^/]+)"


class RefusalError(Exception):
    """A status, the Hub's code for it, and a message."""


@dataclass
class Repo:
    private: bool = False
    commits: dict = field(default_factory=dict)  # the files of each, oldest first
    refs: dict = field(default_factory=dict)

    @property
    def head(self):
        return [*self.commits][-1]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, changes):
        """None deletes a file."""
        files = (self.files if self.commits else {}) | changes
        name = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[name] = {path: _bytes(content) for path, content in files.items() if content is not None}
        return name


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def _is_large(path):
    return path.endswith((".parquet", ".gz"))


def _entry(path, data):
    entry = {"type": "file", "path": path, "size": len(data)}
    if _is_large(path):  # git has only a pointer
        entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
        data = entry["lfs"]["oid"].encode()
    return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()}


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.objects = {}, {}
        self.requests = []  # the name of each one's handler, and its path
        self.commit_sizes = []
        self.uploads_left = 10**9
        self.failures = {}  # by handler, the statuses that it answers with first

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, name, files, private=False):
        self.repos[name] = Repo(private)
        self.repos[name].commit(files)
        return self.repos[name]

    def taken(self, *handlers):
        """The paths of those requests, since this was last asked."""
        requests, self.requests = self.requests, []
        return [path for handler, path in requests if handler in handlers]


class _Handler(BaseHTTPRequestHandler):
    ROUTES = {
        "POST /api/repos/create": "create",
        "POST /api/validate-yaml": "validate",
        rf"GET /api/datasets/{_REPO}(/revision/(?P<revision>[^/]+))?": "info",
        rf"GET /api/datasets/{_REPO}/tree/(?P<revision>[^/]+)/?(?P<folder>.*)": "tree",
        rf"POST /api/datasets/{_REPO}/paths-info/(?P<revision>[^/]+)": "paths",
        rf"PUT /api/datasets/{_REPO}/settings": "settings",
        rf"POST /api/datasets/{_REPO}/preupload/main": "preupload",
        rf"POST /datasets/{_REPO}\.git/info/lfs/objects/batch": "batch",
        r"PUT /objects/(?P<oid>\w+)": "upload",
        rf"POST /api/datasets/{_REPO}/commit/main": "commit",
        rf"(GET|HEAD) /datasets/{_REPO}/resolve/(?P<revision>[^/]+)/(?P<path>.+)": "download",
    }

    def log_message(self, *_):
        pass

    def do_GET(self):
        url, self.status, self.more = urlsplit(self.path), 200, {}
        self.query = {name: values[0] for name, values in parse_qs(url.query).items()}
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            for pattern, handler in self.ROUTES.items():
                if match := re.fullmatch(pattern, f"{self.command} {url.path}"):
                    self.server.requests.append((handler, unquote(url.path)))
                    if statuses := self.server.failures.get(handler):
                        self.more |= {"RateLimit": '"api";r=0;t=7'} if statuses[0] == 429 else {}
                        raise RefusalError(statuses[0], "", f"It said {statuses.pop(0)}")
                    answer = getattr(self, handler)(**{k: unquote(v) for k, v in match.groupdict().items() if v})
                    break
            else:
                raise RefusalError(404, "", "Not found")
        except RefusalError as refusal:
            self.status, self.more["X-Error-Code"], self.more["X-Error-Message"] = refusal.args
            answer = {"error": refusal.args[2], "url": self.server.url + "/datasets/some/name"}
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(self.status)
        for name, value in ({"Content-Length": len(data), "Content-Type": "application/json"} | self.more).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data * (self.command != "HEAD"))

    do_HEAD = do_POST = do_PUT = do_GET

    def _authorize(self):
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise RefusalError(401, "", "Invalid credentials in Authorization header")

    def _repo(self, name, writing=False):
        if name not in self.server.repos:
            raise RefusalError(404, "RepoNotFound", "Repository not found")
        if writing or self.server.repos[name].private:
            self._authorize()
        return self.server.repos[name]

    def _at(self, name, revision):
        repo = self._repo(name)
        if (commit := repo.head if revision == "main" else repo.refs.get(revision, revision)) not in repo.commits:
            raise RefusalError(404, "RevisionNotFound", f"Invalid rev id: {revision}")
        self.more["X-Repo-Commit"] = commit
        return repo.commits[commit]

    def _entries(self, name, revision):
        files = self._at(name, revision)
        folders = {str(folder) for path in files for folder in PurePosixPath(path).parents[:-1]}
        entries = [{"type": "directory", "path": folder, "oid": "0" * 40, "size": 0} for folder in folders]
        return sorted([*entries, *map(_entry, files, files.values())], key=lambda entry: entry["path"])

    def create(self):
        self._authorize()
        asked = json.loads(self.body)
        if (name := f"{asked['organization']}/{asked['name']}") in self.server.repos:
            raise RefusalError(409, "", "You already created this dataset repo")
        self.server.add(
            name,
            {".gitattributes": "*.parquet filter=lfs"},
            asked.get("visibility") == "private" or asked.get("private", False),
        )
        return {"url": f"{self.server.url}/datasets/{name}"}

    def validate(self):
        return {}

    def info(self, name, revision="main"):
        files = [{"rfilename": path} for path in self._at(name, revision)]
        return {"id": name, "sha": self.more["X-Repo-Commit"], "private": self._repo(name).private, "siblings": files}

    def tree(self, name, revision, folder=""):
        deep = self.query.get("recursive", "").lower() == "true"
        inside = re.compile(re.escape(folder and f"{folder}/") + (".+" if deep else "[^/]+"))
        entries = [entry for entry in self._entries(name, revision) if inside.fullmatch(entry["path"])]
        if folder and not entries:
            raise RefusalError(404, "EntryNotFound", "Entry not found")
        if (end := int(self.query.get("cursor", 0)) + _PAGE) < len(entries):
            page = f"{self.server.url}{urlsplit(self.path).path}?recursive={deep}&cursor={end}"
            self.more["Link"] = f'<{page}>; rel="next"'
        return entries[end - _PAGE : end]

    def paths(self, name, revision):
        is_json = self.body.startswith(b"{")
        wanted = (json.loads(self.body) if is_json else parse_qs(self.body.decode()))["paths"]
        return [entry for entry in self._entries(name, revision) if entry["path"] in wanted]

    def settings(self, name):
        asked = json.loads(self.body)
        self._repo(name, writing=True).private = asked.get("visibility") == "private" or asked.get("private", False)
        return {}

    def preupload(self, name):
        self._repo(name, writing=True)
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = {path: "lfs" if _is_large(path) else "regular" for path in paths}
        return {"files": [{"path": path, "uploadMode": mode, "shouldIgnore": False} for path, mode in modes.items()]}

    def batch(self, name):
        self._repo(name, writing=True)
        objects = json.loads(self.body)["objects"]
        for one in objects:
            if one["oid"] not in self.server.objects:
                one["actions"] = {"upload": {"href": f"{self.server.url}/objects/{one['oid']}"}}
        return {"transfer": "basic", "objects": objects}

    def upload(self, oid):
        self.server.uploads_left -= 1
        if self.server.uploads_left < 0 or hashlib.sha256(self.body).hexdigest() != oid:
            raise RefusalError(400, "", "The upload broke off")
        self.server.objects[oid] = self.body
        return b""

    def commit(self, name):
        repo, changes = self._repo(name, writing=True), {}
        for line in map(json.loads, self.body.splitlines()[1:]):
            value = line["value"]
            if line["key"] == "deletedFile":
                assert value["path"] in repo.files
                changes[value["path"]] = None
            elif line["key"] == "lfsFile":
                changes[value["path"]] = self.server.objects[value["oid"]]
            else:
                changes[value["path"]] = base64.b64decode(value["content"])
        self.server.commit_sizes.append(len(changes))
        commit = repo.commit(changes)
        return {"commitUrl": f"{self.server.url}/datasets/{name}/commit/{commit}", "commitOid": commit}

    def download(self, name, revision, path):
        if (data := self._at(name, revision).get(path)) is None:
            raise RefusalError(404, "EntryNotFound", "Entry not found")
        self.more["ETag"] = f'"{_entry(path, data)["oid"]}"'
        if span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            part = data[int(span[1]) : int(span[2] or len(data)) + 1]
            self.status, self.more["Content-Range"] = 206, f"bytes {span[1]}-{int(span[1]) + len(part) - 1}/{len(data)}"
            return part
        return data
