"""Snapshots: a frozen dataset, with all that tells where its rows came from and how to make them again."""
