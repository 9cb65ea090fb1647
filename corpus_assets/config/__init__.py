"""corpus.toml as a whole, and the tables that several steps read.

A feature's own table, such as `[clean]`, is a `Section` in that feature's package.
"""

from corpus_assets.config.branch import Branch
from corpus_assets.config.locations import Location
from corpus_assets.config.mix import Mix
from corpus_assets.config.section import PerSourceSection, Section
from corpus_assets.config.settings import Hub, Publish, Settings

__all__ = ["Branch", "Hub", "Location", "Mix", "PerSourceSection", "Publish", "Section", "Settings"]
