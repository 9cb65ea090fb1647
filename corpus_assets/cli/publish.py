"""`corpus-assets publish`."""

import sys

from corpus_assets.config import Publish
from corpus_assets.pipeline import open_corpus
from corpus_assets.request import saved_settings
from corpus_resources.repos import hub_api


def publish(dataset: str, repo_id: str, out: str | None, public: bool) -> None:
    target, corpus = Publish.check({"repo": repo_id, "public": public}), open_corpus(saved_settings(out))
    api = hub_api()  # first, since it sets what huggingface_hub reads when it is imported
    from corpus_assets.publish.hub import upload

    if corpus.store.is_busy():
        print(f"Waiting for a build of {corpus.store.out}.", file=sys.stderr)
    with corpus.store.lock():
        done = upload(corpus, dataset, target, api)
    print(
        f"{done.url} ({'public' if public else 'private'}): {done.uploaded:,} files uploaded "
        f"({done.uploaded_bytes / 1e6:,.1f} MB), {done.removed:,} removed, {done.unchanged:,} unchanged."
    )
