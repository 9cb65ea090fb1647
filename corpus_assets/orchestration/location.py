"""The code location that `corpus-assets ui` serves: the graph of the request that OUT has saved."""

import os

from corpus_assets.config.locations import as_location
from corpus_assets.config.request import load_request
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.definitions import make_definitions

request = load_request(as_location(os.environ["CORPUS_ASSETS_OUT"]), as_built=True)
assert request, "`ui` saves the request first"
defs = make_definitions(GraphContext(request, request.settings()))
