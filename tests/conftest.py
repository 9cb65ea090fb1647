import os
import socket

import pytest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
os.environ["TOKENIZERS_PARALLELISM"] = "false"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of the many processes would compile the package again

# Unless a test starts a server, an S3 client finds keys and a closed port of ours. So it looks no further.
NO_SERVER = socket.socket()
NO_SERVER.bind(("127.0.0.1", 0))
os.environ["AWS_ENDPOINT_URL"] = os.environ["NO_SERVER"] = f"http://127.0.0.1:{NO_SERVER.getsockname()[1]}"
os.environ |= {"AWS_ACCESS_KEY_ID": "none", "AWS_SECRET_ACCESS_KEY": "none", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture
def project(tmp_path, monkeypatch, capsys, request):
    from project import Project, without_dagster

    monkeypatch.chdir(tmp_path)
    if request.node.get_closest_marker("no_runs"):
        without_dagster(monkeypatch.setattr)
    return Project(tmp_path, monkeypatch, capsys)


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    from services import Seaweed

    server = Seaweed(tmp_path_factory.mktemp("seaweed"))
    try:
        server.start()
        yield server
    finally:
        server.stop()


@pytest.fixture
def bucket(seaweed, project, monkeypatch):
    """A new one. Processes that start from now on have its keys."""
    for name, value in (seaweed.environment | {"XDG_STATE_HOME": str(project.root / "state")}).items():
        monkeypatch.setenv(name, value)
    return seaweed.new_bucket()


@pytest.fixture
def hub(project, monkeypatch):
    """Processes that start from now on take it for the Hub."""
    from hub_server import TOKEN, Hub

    with Hub() as server:
        environment = {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}
        for name, value in (environment | {"HF_HOME": str(project.root / "hf-home")}).items():
            monkeypatch.setenv(name, value)
        yield server
