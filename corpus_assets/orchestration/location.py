"""The code location that `corpus-assets ui` serves: the graph of OUT's request, with its settings file as it is now.

It fails to load while that file has a mistake. Dagster then shows the error, and neither ticks nor starts a run.
"""

import os
from contextlib import chdir

from corpus_assets.config.locations import as_location
from corpus_assets.orchestration.definitions import served_definitions
from corpus_assets.request import load_request

with chdir(os.environ["CORPUS_ASSETS_FOLDER"]):
    request = load_request(as_location(os.environ["CORPUS_ASSETS_OUT"]), look_here=True)
assert request, "`ui` saves the request first"
defs = served_definitions(request)
