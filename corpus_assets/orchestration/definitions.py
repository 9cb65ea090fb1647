"""The whole graph as Dagster definitions."""

import inspect
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dagster as dg

from corpus_assets.engine import AnyStep, Partition
from corpus_assets.errors import SettingsError
from corpus_assets.inspection.same_corpus import require_same_corpus
from corpus_assets.orchestration.assets import asset_definitions
from corpus_assets.orchestration.context import GraphContext
from corpus_assets.orchestration.resources import default_resources
from corpus_assets.orchestration.sync import partitions_sensor
from corpus_assets.orchestration.triggers import cron_schedules, raw_files_sensor
from corpus_assets.orchestration.update import update_job
from corpus_assets.pipeline import open_corpus
from corpus_assets.publish.steps import DatasetStep
from corpus_assets.request import Request


def definitions(config: str | Path, steps: Iterable[type[AnyStep]] = (), **resources: Any) -> dg.Definitions:
    """Return the graph of a corpus.toml, to load or merge with your own. Its names begin with `[dagster] prefix`.

    `steps` are classes of your own. They follow those that the file names, and OUT remembers them.
    `resources` replace those that the file describes: `storage`, `compute`, `segmenter`, `hub`, `tokenizer_<branch>`.

    >>> from corpus_resources.compute import ComputeResource
    >>> ours = definitions(Path(__file__).parents[1] / "sample/corpus.toml", compute=ComputeResource(workers=1))
    >>> dg.Definitions.merge(dg.Definitions(), ours).resolve_job_def("corpus_update").name
    'corpus_update'
    """
    folder = Path(config).absolute().parent
    request = Request.from_flags(Path(config), steps=[_name_of(step, folder) for step in steps])
    return make_definitions(GraphContext(request, request.settings(), is_deployed=True, swapped=resources))


def _name_of(step: type[AnyStep], folder: Path) -> str:
    """Return a step's name as a corpus.toml in `folder` would have it. The workers, and `build`, load it by that."""
    if not isinstance(step, type):
        raise SettingsError(f"`steps` takes classes, such as {type(step).__name__} with no brackets after it.")
    if step.__module__ == "__main__" or "<locals>" in step.__qualname__:
        raise SettingsError(f"The step {step.__name__} must stand at the top level of a module that can be imported.")
    file = Path(inspect.getfile(step)).absolute()
    return f"{file.relative_to(folder) if file.is_relative_to(folder) else file}:{step.__qualname__}"


def served_definitions(request: Request) -> dg.Definitions:
    """Return the graph that `ui` serves, or raise the error that a build of this request would."""
    settings = request.settings()
    served = make_definitions(GraphContext(request, settings))
    require_same_corpus(open_corpus(settings))
    return served


def make_definitions(shared: GraphContext) -> dg.Definitions:
    resources = default_resources(shared.settings)
    if unknown := shared.swapped.keys() - resources.keys():
        raise SettingsError(f"There is no resource {min(unknown)!r}. The resources are: {', '.join(resources)}.")
    upkeep = dg.Definitions(
        assets=[_published_asset(shared, dataset) for dataset in shared.settings.publish],
        jobs=[update_job(shared)],
        sensors=[partitions_sensor(shared), raw_files_sensor(shared)],
        schedules=cron_schedules(shared),
    )
    return dg.Definitions.merge(asset_definitions(shared), upkeep)


def _asset_of(shared: GraphContext, dataset: str) -> Partition:
    branch, _, size = dataset.rpartition("-")
    is_of_blocks = branch in shared.settings.tokenizers and size.isdecimal()
    for asset in shared.graph.assets():
        if isinstance(asset.step, DatasetStep) and (
            asset.branch == branch if is_of_blocks else asset.dataset == dataset
        ):
            return asset
    raise SettingsError(f"publish: there is no dataset {dataset!r}. Name 'text', a mix, or one such as 'gpt2-1024'.")


def _published_asset(shared: GraphContext, dataset: str) -> dg.AssetsDefinition:
    """Return the asset that uploads a dataset under [publish] to the Hub."""
    target, shards = shared.settings.publish[dataset], _asset_of(shared, dataset)
    spec = dg.AssetSpec(
        shared.names.asset(f"published/{dataset}"),
        deps=[shared.names.asset(shards.asset)],
        description=f"The dataset `{dataset}` on the Hub, as `{target.repo}`. Only what changed is uploaded.",
        group_name=shared.names.group(),
        kinds={"huggingface"},
    )

    @dg.multi_asset(
        name=shared.names.of(f"published_{dataset}"), specs=[spec], required_resource_keys=shared.resource_keys
    )
    def asset(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        from corpus_assets.publish.hub import upload

        resources = shared.resources(context)
        corpus = shared.corpus(resources)
        with corpus.store.lock():
            done = upload(corpus, dataset, target, resources["hub"].api())
        return dg.MaterializeResult(metadata=vars(done) | {"url": dg.MetadataValue.url(done.url)})

    return asset
