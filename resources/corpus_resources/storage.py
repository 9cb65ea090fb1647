"""The resource that says where data is read and written."""

import dagster as dg


class StorageResource(dg.ConfigurableResource["StorageResource"]):
    """The raw data, which is only read, and the folder for all that is written. Each is a path or a URL."""

    raw: str
    out: str
