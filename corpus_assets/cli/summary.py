"""The tables that `build` and `status` print."""

import glob
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from corpus_assets.engine.plan import Plan
from corpus_assets.inspection.rewrites import totals
from corpus_assets.inspection.status import is_up_to_date, lagging, stale_rows
from corpus_assets.publish.cards import SPLIT_NAMES
from corpus_assets.publish.shares import MixShares, shares_tables
from corpus_assets.publish.steps import top_and_source
from corpus_assets.steps.read.files.listing import CODE
from corpus_assets.steps.read.files.repositories import include_line
from corpus_assets.storage.store import FORMAT_VERSION

_WIDTH = None if sys.stdout.isatty() else 120  # in a log, long names would be folded at 80 columns
# Names of files and sources are text, never markup.
console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, width=_WIDTH)
errors = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)
_MOST_NOTES = 10
_WORD_COLUMNS = {"source", "read as", "split", "dataset", "packing", "end token"}


def print_summary(report: dict[str, Any], asked_for: Sequence[str] = (), losses: Sequence[str] = ()) -> None:
    sources = report["sources"]
    print_table(
        ["source", "read as", "records in", "kept", "dropped"],
        [
            [
                name,
                "\n".join(source.get("read_as", ())),
                source["records_read"],
                source["records_kept"],
                _reasons(source),
            ]
            for name, source in sources.items()
        ],
    )
    print_table(
        ["source", "split", "records", "documents",
         *(title for branch in report["tokenizers"] for title in (f"{branch} tokens", "bytes/token"))],
        [
            [name, split, source[split], source.get(f"{split}_documents", ""), *_tokens(source, split)]
            for name, source in sources.items()
            for split in SPLIT_NAMES
        ],
    )  # fmt: skip
    print_table(
        ["dataset", "packing", "end token", "train", "validation", "tokens", "fill", "MB"],
        [
            [name, dataset.get("packing", ""), dataset.get("end_token") or ("none" if "fill" in dataset else ""),
             dataset["train"], dataset["valid"], dataset.get("tokens", ""),
             f"{dataset['fill']:.1%}" if "fill" in dataset else "", f"{dataset['bytes'] / 1e6:,.1f}"]
            for name, dataset in report["datasets"].items()
        ],
    )  # fmt: skip
    print_shares({name: dataset for name, dataset in report["datasets"].items() if "shares" in dataset})
    print_notes([*losses, *_notes(report)])
    for warning in report["warnings"]:
        console.print(f"Warning: {warning}", style="yellow")
    if current := [
        name for name, dataset in report["datasets"].items() if dataset["in_settings"] and dataset["shards"]
    ]:
        name = ([name for name in asked_for if name in current] or current)[-1]
        where = _short(report["report"]) if report["report"] else "none, since a report.html of yours is in its place"
        console.print(f"Report: {where}")
        arguments = _load_arguments(report["datasets"][name])
        console.print(f"\nimport datasets; data = datasets.load_dataset({arguments})\n", style="bold")


def print_left_out(report: dict[str, Any]) -> None:
    """Tell what of RAW is not in the text, and the warnings, for a command that prints no summary."""
    for name, source in report["sources"].items():
        if source["dropped"]:
            reasons = ", ".join(_reasons(source).splitlines())
            errors.print(f"Dropped from the {source['records_read']:,} records of {name}: {reasons}.")
    for note in _notes_on_raw(report):
        errors.print(note)
    for warning in report["warnings"]:
        errors.print(f"Warning: {warning}", style="yellow")


def print_notes(notes: Sequence[str]) -> None:
    for note in notes:
        console.print(note)


def print_status(report: dict[str, Any]) -> None:
    print_summary(report)
    _print_partitions("stale asset", report["stale"])
    if report.get("changed_files") == []:
        console.print("Every shard and export is as it was written.")
    if "raw_problem" in report:
        console.print(f"Cannot tell what is stale. {report['raw_problem']}")
    elif is_up_to_date(report):
        console.print("Everything is up to date.")


def print_shares(mixes: dict[str, MixShares]) -> None:
    for name, shares in mixes.items():
        console.print(f"The mix {name}, in its train split:")
        for table in shares_tables(shares).values():
            print_table(*table)


def print_plan(plan: Plan, unsized: list[str], losses: list[str]) -> None:
    _print_partitions("would run", stale_rows(plan.stale))
    _print_partitions("would go", stale_rows(plan.unwanted))
    for branch in unsized:
        console.print(f"Blocks of {branch} would follow, at a size that depends on its tokenizer.")
    print_notes(losses)
    if not (plan.subjects or losses):
        console.print("Nothing would run.")


def _print_partitions(title: str, partitions: list[dict[str, Any]]) -> None:
    rows = [[row["asset"], row["source"], str(row["block_size"] or ""), row["reason"]] for row in partitions]
    print_table([title, "source", "size", "why"], rows, justify="left")


def _load_arguments(dataset: dict[str, Any]) -> str:
    """Return the arguments for `load_dataset`. It reads a card only on a disk, so in S3 it is given the shards."""
    if not dataset["path"].startswith("s3://"):
        return json.dumps(_short(dataset["path"]), ensure_ascii=False)
    folder = glob.escape(dataset["path"]) + ("/data" if "shares" in dataset else "/data/*")
    files = {name: f"{folder}/{split}-*" for split, name in SPLIT_NAMES.items() if dataset[split]}
    return f'"{dataset["format"]}", data_files={json.dumps(files, ensure_ascii=False)}'


def _short(path: str) -> str:
    return Path(path).relative_to(Path.cwd()).as_posix() if Path(path).is_relative_to(Path.cwd()) else path


def print_table(titles: list[str], rows: list[list[Any]], justify: Any = "right") -> None:
    columns = [
        Column(
            title, justify="left" if title in _WORD_COLUMNS else justify, overflow="fold", no_wrap=title == "dataset"
        )
        for title in titles
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else cell for cell in row))
    if rows:
        console.print(table, "", soft_wrap=False)


def _tokens(source: dict[str, Any], split: str) -> Iterator[int | str]:
    for branch, tokens in source["tokens"].items():
        bytes_per_token = source["bytes_per_token"][branch].get(split)
        yield tokens.get(split, "")
        yield f"{bytes_per_token:.2f}" if bytes_per_token else ""


def _reasons(source: dict[str, Any]) -> str:
    return "\n".join(f"{count:,} {reason}" for reason, count in source["dropped"].items()) or "0"


def _notes(report: dict[str, Any]) -> list[str]:
    notes = [
        f"{branch}: {tokenizer['name']}, run by {' and '.join(tokenizer['engines'])}."
        for branch, tokenizer in report["tokenizers"].items()
        if tokenizer["engines"]
    ]
    notes += [
        f"{branch}: text is lower-cased for it, as by `do_lower_case = true`, since its vocabulary has no capitals."
        for branch, tokenizer in report["tokenizers"].items()
        if tokenizer["lower_cased"]
    ]
    for name, dataset in report["datasets"].items():
        if "loss_share" in dataset:
            reasons = ", ".join(_reasons(dataset).splitlines())
            dropped = f" Conversations dropped: {reasons}." if dataset["dropped"] else ""
            notes.append(f"{name}: {dataset['loss_share']:.1%} of the tokens carry a loss.{dropped}")
    if report["revision"] and not report["stale"]:
        notes.append(f"Read from the Hub at commit {report['revision']}.")
    notes += [
        f"{folder}: {export['documents']:,} {export['of']}, {export['tokens']:,} tokens as {export['dtype']}."
        for folder, export in report["exports"].items()
    ]
    notes += [
        f"{folder} is no longer in the settings, so builds leave it as it is; --prune removes it."
        for folder, export in report["exports"].items()
        if not export["in_settings"]
    ]
    tops = dict.fromkeys(top_and_source(folder)[0] for folder in report["orphans"])
    notes += [f"{top} has files that are not kept up to date; --prune removes them." for top in tops]
    notes += totals(report)
    notes += lagging(report)
    if report["format_version"] < FORMAT_VERSION:
        notes.append(
            f"OUT has format version {report['format_version']}. The next build migrates it, and computes every step "
            "again. The datasets stay until they are replaced; CHANGELOG.md says where their rows would differ."
        )
    if unfinished := ", ".join(report["unfinished"]):
        notes.append(f"Being built, or stopped: {unfinished}. A stopped source waits for `build` or the job `update`.")
    for name, dataset in report["datasets"].items():
        if not dataset["in_settings"]:
            notes.append(f"{name} is no longer in the settings, so builds leave it as it is; --prune removes it.")
        elif dataset["partial"]:
            notes.append(f"{name} is partial: it lacks {', '.join(dataset['missing_sources'])}.")
    return notes + _notes_on_raw(report)


def _notes_on_raw(report: dict[str, Any]) -> list[str]:
    notes = [f"{source} is gone from RAW; a build removes its output." for source in report["deleted_sources"]]
    if skipped := sum(source.get("lines_skipped", 0) for source in report["sources"].values()):
        notes.append(f"Lines left unread by `skip_lines`: {skipped:,}.")
    bad = [record for source in report["sources"].values() for record in source["bad_records"]]
    notes += ["Skipped {file}, line {line}: {problem}".format(**record) for record in bad[:_MOST_NOTES]]
    if len(bad) > _MOST_NOTES:
        notes.append("`corpus-assets dropped --reason bad_record` lists all that were skipped.")
    passed = [f"Passed over {name}: {reason}." for name, reason in report["passed_over"].items()]
    if len(passed) > _MOST_NOTES:
        passed[_MOST_NOTES:] = [f"`status --json` lists {len(passed) - _MOST_NOTES:,} more."]
    if code := [name for name, reason in report["passed_over"].items() if reason == CODE]:
        passed.append(f"To read code, give its source `{include_line(code)}` under [read], with its other endings.")
    return notes + passed
