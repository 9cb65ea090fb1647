"""From settings to resources and back. The resources have the last word, so that they can be swapped."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from corpus_assets.graph.names import Names
from corpus_assets.request import Request
from corpus_assets.settings import Segmenter, Settings, identifier
from corpus_assets.steps.branches import check_branch, freeze_tokenizer
from corpus_assets.steps.same_corpus import require_same_corpus
from corpus_assets.store.corpus import Corpus
from corpus_assets.store.listing import Listing
from corpus_assets.store.memory import remember, remembered
from corpus_resources.compute import ComputeResource
from corpus_resources.hub import HubResource
from corpus_resources.segmenter import SegmenterResource
from corpus_resources.storage import StorageResource
from corpus_resources.tokenizer import TokenizerResource

if TYPE_CHECKING:
    from corpus_assets.steps.runner import Runner

_TOKENIZER_FIELDS = {"name", "revision", "options"}


def tokenizer_key(branch: str) -> str:
    return f"tokenizer_{identifier(branch)}"


def default_resources(settings: Settings) -> dict[str, Any]:
    return {
        "storage": StorageResource(raw=str(settings.raw), out=str(settings.out)),
        "segmenter": SegmenterResource(**settings.segmenter.model_dump()),
        "compute": ComputeResource(workers=settings.compute.workers, scheduler=settings.compute.scheduler),
        "hub": HubResource(),
        **{
            tokenizer_key(name): TokenizerResource(**branch.model_dump(include=_TOKENIZER_FIELDS))
            for name, branch in settings.tokenizers.items()
        },
    }


@dataclass(frozen=True)
class Plan:
    """What a graph is made for. An update adds the files that it saw at its start, and the runner that has its work."""

    request: Request
    settings: Settings
    is_deployed: bool = False  # in a Dagster that `ui` did not start
    listing: Listing | None = None
    runner: "Runner | None" = None

    @property
    def names(self) -> Names:
        return Names(self.settings.dagster.prefix if self.is_deployed or self.settings.dagster.home else "")

    @property
    def resource_keys(self) -> set[str]:
        return {*map(self.names.of, default_resources(self.settings))}

    @property
    def seconds_between_looks(self) -> int:
        """Of the sensors. S3 charges for each listing, and the Hub limits them."""
        schemes = {str(place).partition("://")[0] for place in (self.settings.raw, self.settings.out)}
        return 60 if "hf" in schemes else 10 if "s3" in schemes else 5

    def resources(self, context: Any) -> dict[str, Any]:
        """By their keys without the prefix."""
        given = context.resources.original_resource_dict
        return {key: given[self.names.of(key)] for key in default_resources(self.settings)}

    def remember(self, corpus: Corpus) -> None:
        """So that `status` works. Under `ui` it is the other way round: OUT has the last word."""
        if self.is_deployed or not remembered(corpus.store.out):
            require_same_corpus(corpus)
            remember(self.request.model_copy(update={"raw": corpus.settings.raw, "out": corpus.settings.out}))

    def corpus(self, resources: Mapping[str, Any]) -> Corpus:
        storage = resources["storage"]
        branches = {
            name: branch.model_copy(update={field: getattr(tokenizer, field) for field in _TOKENIZER_FIELDS})
            if (tokenizer := resources.get(tokenizer_key(name)))
            else branch
            for name, branch in self.settings.tokenizers.items()
        }
        places = Request.from_flags(look_here=False, raw=storage.raw, out=storage.out)
        changes: dict[str, Any] = {"raw": places.raw, "out": places.out, "tokenizers": branches}
        changes["segmenter"] = Segmenter(
            **{field: getattr(resources["segmenter"], field) for field in Segmenter.model_fields}
        )
        return Corpus(self.settings.model_copy(update=changes), self.listing)


def load_tokenizer(corpus: Corpus, branch: str, resources: Mapping[str, Any]) -> None:
    """The resource is asked only if the store does not have the tokenizer."""
    settings = corpus.settings.tokenizers[branch]
    if not corpus.tokenizers.is_whole(settings):
        freeze_tokenizer(corpus.tokenizers, settings, resources[tokenizer_key(branch)].load)
    check_branch(corpus, settings)
