"""`[shards]`. Blocks are planned by shard, so packing reads it as well as writing."""

from pydantic import Field

from corpus_assets.config.section import Section


class Shards(Section):
    table = "shards"

    size_mb: float = Field(default=100.0, ge=1e-6)

    @property
    def size_bytes(self) -> int:
        return round(self.size_mb * 1e6)
