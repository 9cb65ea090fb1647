"""The commands and their flags. Each imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from corpus_assets.errors import SettingsError, explain

app = typer.Typer(
    help="Turn raw text into language-model training data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Raw = Annotated[str | None, typer.Argument(help="A data file, a folder, s3://… or hf://datasets/owner/name.")]
Out = Annotated[str | None, typer.Option("--out", "-o", metavar="OUT", help="A folder, or s3://….  [default: out]")]
Config = Annotated[Path | None, typer.Option("--config", "-c", help="Settings.  [default: ./corpus.toml]")]
Sources = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this source; repeatable.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Compute on this Dask cluster.")]
DatasetOrSnapshot = Annotated[str, typer.Argument(help="Such as text or gpt2-1024, or the folder of a snapshot.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def build(
    raw: Raw = None,
    out: Out = None,
    config: Config = None,
    tokenizer: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A Hub id or folder; repeatable.")] = None,
    block_size: Annotated[
        list[int] | None, typer.Option(metavar="N", min=1, help="Tokens in a block; repeatable.")
    ] = None,
    packing: Annotated[
        str | None, typer.Option(metavar="KIND", help="concat, best-fit or compact.  [default: by the model]")
    ] = None,
    wwm: Annotated[str | None, typer.Option(metavar="FORM", help="Mark words: sidecar, vocab or chinese_ref.")] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Also write all blocks in a random order.")] = False,
    source: Sources = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes.  [default: up to all cores]")
    ] = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would run, and why.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Remove datasets that the settings do not name.")] = False,
    replace: Annotated[
        bool, typer.Option("--replace", help="Let RAW take the place of another corpus in OUT.")
    ] = False,
) -> None:
    """Build the datasets, computing only what changed."""
    from corpus_assets.cli.build import build
    from corpus_assets.request import Request

    request = Request.from_flags(
        config,
        raw=raw,
        out=out,
        tokenizers=tokenizer,
        block_sizes=block_size,
        packing=packing,
        wwm=wwm,
        workers=workers,
        scheduler=scheduler,
    )
    build(request, source or [], shuffle, dry_run, prune, replace)


@app.command()
def ui(
    raw: Raw = None,
    out: Out = None,
    config: Config = None,
    port: Annotated[int, typer.Option(metavar="N", min=1, max=65535, help="On 127.0.0.1.")] = 3000,
    scheduler: Scheduler = None,
) -> None:
    """Serve the Dagster UI, with its daemon, until Ctrl-C."""
    from corpus_assets.cli.ui import serve
    from corpus_assets.request import Request, load_request

    named = Request.from_flags(look_here=False, out=out).out
    look_here = not (named and load_request(named, as_built=True))
    serve(Request.from_flags(config, look_here=look_here, raw=raw, out=out, scheduler=scheduler).over_saved(), port)


@app.command()
def status(
    out: Out = None,
    json: Json = False,
    verify: Annotated[bool, typer.Option("--verify", help="Hash the published files again.")] = False,
) -> None:
    """Show counts, datasets, and what is stale."""
    from corpus_assets.cli.inspect import show_status

    show_status(out, json, verify)


@app.command()
def train_tokenizer(
    folder: Annotated[str, typer.Argument(help="A new folder for the tokenizer.")],
    raw: Raw = None,
    out: Out = None,
    config: Config = None,
    like: Annotated[
        str, typer.Option(metavar="NAME", help="A Hub id or folder. All but its vocabulary is kept.")
    ] = "openai-community/gpt2",
    vocab_size: Annotated[int, typer.Option(metavar="N", min=1, max=2_000_000, help="With special tokens.")] = 32_000,
    mix: Annotated[
        str | None, typer.Option(metavar="NAME", help="Sample by this mix's weights.  [default: by size]")
    ] = None,
    sample_mb: Annotated[float, typer.Option(metavar="MB", min=0.001, max=1e6, help="Text to learn from.")] = 100,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Of the sample.")] = 0,
) -> None:
    """Train a tokenizer on a sample of the train split."""
    from corpus_assets.cli.train_tokenizer import Sampling, train_tokenizer
    from corpus_assets.request import Request

    request = Request.from_flags(config, raw=raw, out=out).over_saved()
    train_tokenizer(request, folder, like, vocab_size, Sampling(mix, sample_mb, seed))


@app.command()
def snapshot(
    dataset: Annotated[str, typer.Argument(help="Such as text or gpt2-1024.")],
    folder: Annotated[str, typer.Argument(help="A new or empty folder, or s3://….")],
    out: Out = None,
) -> None:
    """Freeze a dataset, with its tokenizer, settings and origins."""
    from corpus_assets.cli.snapshot import snapshot

    snapshot(dataset, folder, out)


@app.command()
def trace(
    dataset: DatasetOrSnapshot,
    split: Annotated[str, typer.Argument(help="train or validation.")],
    rows: Annotated[str, typer.Argument(help="A row from 0, as load_dataset numbers it, or a range such as 0:48.")],
    out: Out = None,
    json: Json = False,
) -> None:
    """Show the raw files and lines that rows were made from."""
    from corpus_assets.cli.trace import show_trace

    show_trace(dataset, split, rows, out, json)


@app.command()
def find(
    phrase: Annotated[str, typer.Argument(help="Letter case and white space do not matter.")],
    folder: Annotated[str | None, typer.Argument(help="A snapshot, or OUT.  [default: out]")] = None,
    out: Out = None,
    json: Json = False,
) -> None:
    """Search the datasets and exports for a phrase."""
    from corpus_assets.cli.find import show_found

    if folder and out:
        raise SettingsError("Name one folder to search, either with -o or without.")
    show_found(phrase, folder or out, json)


@app.command()
def publish(
    dataset: DatasetOrSnapshot,
    repo_id: Annotated[str, typer.Argument(help="Such as owner/name.")],
    out: Out = None,
    public: Annotated[bool, typer.Option("--public", help="Let anyone read it.  [default: private]")] = False,
) -> None:
    """Upload a dataset and its card to the Hugging Face Hub."""
    from corpus_assets.cli.publish import publish

    publish(dataset, repo_id, out, public)


@app.command()
def dropped(
    out: Out = None,
    source: Sources = None,
    reason: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this reason; repeatable.")] = None,
    file: Annotated[str, typer.Option(metavar="PATH", help="Only this raw file.", show_default=False)] = "",
    line: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the document that has this line.")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Only this value of a kept column; repeatable.")
    ] = None,
) -> None:
    """Print the dropped records as JSON lines, with file, line, reason and what was measured."""
    from corpus_assets.cli.inspect import show_dropped

    show_dropped(out, source or [], reason or [], file, line or 0, where or [])


@app.command()
def init() -> None:
    """Write a commented corpus.toml."""
    try:
        with Path("corpus.toml").open("xb") as file:
            file.write(Path(__file__).with_name("corpus.toml").read_bytes())
    except FileExistsError:
        raise SettingsError("There is a corpus.toml here already. Edit it, or move it away first.") from None
    print("Wrote corpus.toml. Set `raw` in it, then run `corpus-assets build`.")


def main() -> None:
    # Imports make millions of objects that live to the end. Searching them for garbage costs seconds.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # each process would search all installed packages for them
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="corpus-assets")
    except Exception as error:
        if not (message := explain(error)):
            raise
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
