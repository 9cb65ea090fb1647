"""`corpus-assets status`."""

import json
from typing import Any

from corpus_assets.errors import CorpusError
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.listing import Listing
from corpus_assets.store.memory import last_request
from corpus_assets.store.status import built_sources, status
from corpus_assets.store.verify import changed_files, unhashed_folders


def show_status(out: str | None, as_json: bool, verify: bool) -> None:
    corpus = Corpus(last_request(out).settings())
    changed = changed_files(corpus) if verify else []
    report = _report(corpus) | ({"changed_files": changed, "unverified": unhashed_folders(corpus)} if verify else {})
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _print(report)
    if changed:
        files = "".join(f"\n{corpus.store.out}/{name}" for name in changed)
        raise CorpusError(f"These files are not as they were written. The next build makes them again.{files}")


def _report(corpus: Corpus) -> dict[str, Any]:
    try:
        corpus.listing  # noqa: B018
    except (CorpusError, OSError) as error:  # OUT may have been copied to a machine that has no RAW
        report = status(Corpus(corpus.settings, Listing({source: [] for source in sorted(built_sources(corpus))}, {})))
        return report | {"stale": [], "raw_problem": str(error)}
    return status(corpus)


def _print(report: dict[str, Any]) -> None:
    from corpus_assets.cli.summary import console, print_partitions, print_summary

    print_summary(report)
    print_partitions("stale asset", report["stale"])
    if unverified := ", ".join(report.get("unverified", ())):
        console.print(f"Not verified, since no hash is known until the next build: {unverified}.", soft_wrap=True)
    elif report.get("changed_files") == []:
        console.print("Every shard and export is as it was written.")
    if "raw_problem" in report:
        console.print(f"Cannot tell what is stale. {report['raw_problem']}", soft_wrap=True)
    elif not (report["stale"] or report["deleted_sources"]):
        console.print("Everything is up to date.")
