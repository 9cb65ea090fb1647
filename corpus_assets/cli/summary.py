"""The tables that `build` and `status` print."""

import glob
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from corpus_assets.store.cards import SPLIT_NAMES
from corpus_assets.store.listing import CODE
from corpus_assets.store.repositories import include_line
from corpus_assets.store.status import lagging, stale_report
from corpus_assets.store.work import Work

# Names of files and sources are text, never markup.
console = Console(markup=False, emoji=False, highlight=False)
errors = Console(markup=False, emoji=False, highlight=False, stderr=True)
_MOST_NOTES = 10
_WORD_COLUMNS = {"source", "read as", "split", "dataset", "packing", "end token"}


def print_summary(report: dict[str, Any], asked_for: Sequence[str] = (), losses: Sequence[str] = ()) -> None:
    sources = report["sources"]
    _print_table(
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
    _print_table(
        ["source", "split", "records", "documents", *(f"{branch} tokens" for branch in report["tokenizers"])],
        [
            [name, split, source[split], source.get(f"{split}_documents", ""),
             *(tokens.get(split, "") for tokens in source["tokens"].values())]
            for name, source in sources.items()
            for split in SPLIT_NAMES
        ],
    )  # fmt: skip
    _print_table(
        ["dataset", "packing", "end token", "train", "validation", "tokens", "fill", "MB"],
        [
            [name, dataset.get("packing", ""), dataset.get("end_token", "") or "none" * ("fill" in dataset),
             dataset["train"], dataset["valid"], dataset.get("tokens", ""),
             f"{dataset['fill']:.1%}" if "fill" in dataset else "", f"{dataset['bytes'] / 1e6:,.1f}"]
            for name, dataset in report["datasets"].items()
        ],
    )  # fmt: skip
    for note in [*losses, *_notes(report)]:
        console.print(note, soft_wrap=True)
    for warning in report["warnings"]:
        console.print(f"Warning: {warning}", style="yellow", soft_wrap=True)
    if current := [name for name, dataset in report["datasets"].items() if dataset["in_settings"]]:
        name = ([name for name in asked_for if name in current] or current)[-1]
        where = _short(report["report"]) if report["report"] else "none, since a report.html of yours is in its place"
        console.print(f"Report: {where}", soft_wrap=True)
        arguments = _load_arguments(report["datasets"][name])
        console.print(f"\nimport datasets; data = datasets.load_dataset({arguments})\n", style="bold", soft_wrap=True)


def print_work(work: Work, unsized: list[str], losses: list[str]) -> None:
    print_partitions("would run", stale_report(work.stale))
    print_partitions("would go", stale_report(work.unwanted))
    for branch in unsized:
        console.print(f"Blocks of {branch} would follow, at a size that depends on its tokenizer.", soft_wrap=True)
    for loss in losses:
        console.print(loss, soft_wrap=True)
    if not (work.sources or losses):
        console.print("Nothing would run.")


def print_partitions(title: str, partitions: list[dict[str, Any]]) -> None:
    rows = [[row["asset"], row["source"], str(row["block_size"] or ""), row["reason"]] for row in partitions]
    _print_table([title, "source", "size", "why"], rows, justify="left")


def _load_arguments(dataset: dict[str, Any]) -> str:
    """`datasets` reads a card only in a local folder. Elsewhere it has to be given the shards."""
    if not dataset["path"].startswith("s3://"):
        return json.dumps(_short(dataset["path"]), ensure_ascii=False)
    folder = glob.escape(dataset["path"])
    files = {name: f"{folder}/data/*/{split}-*" for split, name in SPLIT_NAMES.items() if dataset[split]}
    return f'"{dataset["format"]}", data_files={json.dumps(files, ensure_ascii=False)}'


def _short(path: str) -> str:
    return Path(path).relative_to(Path.cwd()).as_posix() if Path(path).is_relative_to(Path.cwd()) else path


def _print_table(titles: list[str], rows: list[list[Any]], justify: Any = "right") -> None:
    columns = [
        Column(title, justify="left" if title in _WORD_COLUMNS else justify, overflow="fold") for title in titles
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else cell for cell in row))
    if rows:
        console.print(table, "")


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
    notes += [f"Read from the Hub at commit {report['revision']}."] * bool(report["revision"] and not report["stale"])
    notes += [
        f"{folder}: {export['documents']:,} documents, {export['tokens']:,} tokens as {export['dtype']}."
        for folder, export in report["exports"].items()
    ]
    notes += [
        f"{folder} is no longer in the settings and is not kept up to date; --prune removes it."
        for folder, export in report["exports"].items()
        if not export["in_settings"]
    ]
    tops = dict.fromkeys(folder.rpartition("/")[0].removesuffix("/data") for folder in report["orphans"])
    notes += [f"{top} has files that are not kept up to date; --prune removes them." for top in tops]
    notes += lagging(report)
    notes += [f"New default: {note}" for note in report["new_defaults"]]
    if unfinished := ", ".join(report["unfinished"]):
        notes.append(f"Being built, or stopped: {unfinished}. A stopped source waits for `build` or the job `update`.")
    notes += [f"{source} is gone from RAW; a build removes its output." for source in report["deleted_sources"]]
    if skipped := sum(source.get("lines_skipped", 0) for source in report["sources"].values()):
        notes.append(f"Lines left unread by `skip_lines`: {skipped:,}.")
    for name, dataset in report["datasets"].items():
        if not dataset["in_settings"]:
            notes.append(f"{name} is no longer in the settings and is not kept up to date; --prune removes it.")
        elif dataset["partial"]:
            notes.append(f"{name} is partial: it lacks {', '.join(dataset['missing_sources'])}.")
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
