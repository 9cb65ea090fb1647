"""`corpus-assets publish`."""

from corpus_assets.cli.lock import locked
from corpus_assets.cli.snapshot import snapshot_named
from corpus_assets.config import Publish
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import saved_settings
from corpus_resources.repos import hub_api


def publish(dataset: str, repo_id: str, out: str | None, public: bool) -> None:
    target, snapshot = Publish.check({"repo": repo_id, "public": public}), snapshot_named(dataset, out)
    api = hub_api()  # first, since it sets what huggingface_hub reads when it is imported

    from corpus_assets.publish.hub import upload
    from corpus_assets.snapshots.upload import upload_snapshot

    if snapshot:
        done = upload_snapshot(snapshot, target, api)
    else:
        corpus = open_corpus(saved_settings(out))
        with locked(corpus):
            done = upload(corpus, dataset, target, api)
    print(
        f"{done.url} ({'public' if public else 'private'}): {done.uploaded:,} files uploaded "
        f"({done.uploaded_bytes / 1e6:,.1f} MB), {done.removed:,} removed, {done.unchanged:,} unchanged."
    )
