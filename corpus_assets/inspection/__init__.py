"""Looking at what has been built, from the manifests and the store: status, the report, `trace` and `dropped`."""
