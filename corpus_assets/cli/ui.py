"""`corpus-assets ui`: Dagster's webserver and daemon."""

import http.client
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from corpus_assets.config import Location, Settings
from corpus_assets.engine.attempts import Attempts
from corpus_assets.errors import CorpusError, EmptyRawError, SettingsError
from corpus_assets.migrations.out import migrate
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.definitions import served_definitions
from corpus_assets.orchestration.instance import close_orphans, dagster_home, explaining_faults, open_instance
from corpus_assets.orchestration.queue import forget_terminated
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import Request, load_request

_HOST = "127.0.0.1"
_WORKSPACE = Path(__file__).parents[1] / "orchestration" / "workspace.yaml"


def serve(request: Request, port: int) -> None:
    settings = request.settings()
    migrate(settings.out)
    corpus = open_corpus(settings)
    with suppress(EmptyRawError):  # files may be about to arrive
        corpus.listing  # noqa: B018
    try:
        socket.create_server((_HOST, port)).close()
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on port {port} ({os.strerror(error.errno or 0)}). Choose another --port."
        ) from None
    is_idle = not corpus.store.is_busy()
    only_ui = FileLock(corpus.store.home / "store" / "ui.lock")
    try:
        only_ui.acquire(blocking=False)
    except TimeoutError:
        raise SettingsError(
            f"Another `corpus-assets ui` is serving {corpus.store.out}. Use that one, or stop it."
        ) from None
    corpus.store.create()
    _adopt(request)
    with explaining_faults(corpus), open_instance(corpus) as instance:
        if is_idle:  # so the work that an earlier `ui` was stopped in is taken up again
            names = GraphContext(request, corpus.settings).names
            forget_terminated(names, instance)
            close_orphans(instance, names.of_build if corpus.settings.dagster.home else None)
            Attempts(corpus).forget_stopped()
    home = dagster_home(corpus)
    dagster = [sys.executable, "-W", "ignore:Function `dev_command`", "-m", "dagster"]
    command = ["dev", "-w", str(_WORKSPACE), "-h", _HOST, "-p", str(port), "--log-level", "warning"]
    print(f"Serving at http://{_HOST}:{port} in a few seconds. {_upkeep(corpus.settings)} Ctrl-C stops it.", flush=True)
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
    whereabouts = {"CORPUS_ASSETS_OUT": str(corpus.store.out), "CORPUS_ASSETS_FOLDER": str(Path.cwd())}
    server = subprocess.Popen(
        [sys.executable, "-m", "corpus_assets.cli.supervisor", *dagster, *command],
        stdin=subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for this process alone
        cwd=home,  # so that no file in the user's folder is taken for a module or for Dagster's settings
        env=os.environ | {"DAGSTER_HOME": str(home)} | whereabouts,
    )
    try:
        _follow_settings(server, corpus.settings, port)
        raise CorpusError(f"Dagster stopped with exit code {server.returncode}. Its messages are above.")
    except KeyboardInterrupt:
        pass
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        server.communicate()


def _adopt(request: Request) -> None:
    """Save a request for the code location to read, once it is seen to give a graph."""
    served_definitions(request)
    request.save()


def _upkeep(settings: Settings) -> str:
    times = ["as files arrive"] if settings.schedule.watches else []
    times += [f"at {settings.schedule.cron!r}"] if settings.schedule.cron else []
    return f"It builds {settings.raw} {' and '.join(times) or 'when you ask'}."


def _follow_settings(server: subprocess.Popen[bytes], settings: Settings, port: int) -> None:
    """Load the graph again when the settings file is edited, or a `build` is given other flags."""
    loaded: Settings | str = settings
    raw_problem = ""
    while server.poll() is None:
        time.sleep(1 if isinstance(settings.out, Path) else 5)
        last_problem, raw_problem = raw_problem, _raw_problem(settings)
        if raw_problem and raw_problem != last_problem:
            print(f"Warning: {raw_problem} The output stays as it is.", file=sys.stderr, flush=True)
        try:
            found = _settings_or_mistake(settings.out, loaded)
            if found == loaded:
                continue
            _reload(port)
        except OSError:  # the webserver is not up yet, or an editor is replacing the file
            continue
        loaded = found
        if isinstance(found, str):
            print(f"{found}\nNothing is built until that is mended.", file=sys.stderr, flush=True)
        else:
            settings = found
            print(f"The settings changed. {_upkeep(settings)}", flush=True)


def _settings_or_mistake(out: Location, loaded: Settings | str) -> Settings | str:
    """Return the settings as they are now, and save them if they are new. Or else return what is wrong with them."""
    try:
        request = load_request(out, look_here=True)
        if not request:
            return loaded
        settings = open_corpus(request.settings()).settings
        if settings != loaded:
            _adopt(request)
    except CorpusError as error:
        return str(error)
    return settings


def _raw_problem(settings: Settings) -> str:
    """Return what is wrong with RAW, by a look that is cheap enough for every second. The sensors' ticks say more."""
    with suppress(OSError):
        if isinstance(settings.raw, str) or settings.raw.is_file() or any(settings.raw.iterdir()):
            return ""
    return f"{settings.raw} is missing or empty."


def _reload(port: int) -> None:
    with closing(http.client.HTTPConnection(_HOST, port, timeout=120)) as connection:
        query = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
        connection.request("POST", "/graphql", query, {"Content-Type": "application/json"})
        connection.getresponse().read()
