"""The code location of workspace.yaml: the bundled sample, built into ./out-sample."""

from pathlib import Path

from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.definitions import make_definitions
from corpus_assets.request import Request

request = Request.from_flags(Path(__file__).parents[1] / "sample" / "corpus.toml", out=Path("out-sample"))
defs = make_definitions(GraphContext(request, request.settings()))
