"""The resource that says where chunks are computed."""

import dagster as dg

from corpus_resources.cluster import Cluster
from corpus_resources.pool import Pool


class ComputeResource(dg.ConfigurableResource["ComputeResource"]):
    """The Dask cluster of `scheduler`, or else processes on this machine: `workers`, or up to one for each core."""

    workers: int | None = None
    scheduler: str | None = None

    def pool(self, most_useful: int) -> Pool | Cluster:
        return Cluster(self.scheduler) if self.scheduler else Pool(self.workers, most_useful)
