"""The settings that a dataset's card lists."""

from pathlib import Path

from corpus_assets.config import Settings
from corpus_assets.config.dedup import Dedup
from corpus_assets.config.shards import Shards
from corpus_assets.config.split import Split
from corpus_assets.engine import Partition, TokenizerTraits
from corpus_assets.steps.clean.settings import Clean
from corpus_assets.steps.filter.settings import Filter
from corpus_assets.steps.read.settings import Read
from corpus_assets.steps.words.settings import Segmenter

_OF_A_BRANCH = {"packing", "joiner", "reserve_tokens", "within_document", "parse_special_tokens", "wwm"}


def card_settings(settings: Settings, partition: Partition, traits: TokenizerTraits | None) -> dict[str, object]:
    """Return the settings that all the sources of a dataset share, with those that its tokenizer decided."""
    split, filters, clean, dedup = settings[Split], settings[Filter], settings[Clean], settings[Dedup]
    known = (Read, Clean, Filter, Dedup, Split, Shards, Segmenter)
    others = (one for one in settings.sections if one.table not in Settings.model_fields and not isinstance(one, known))
    optional = {
        "steps": [name.rpartition(":")[2] for name in settings.steps],
        "train_sources": sorted(split.train),
        "valid_sources": sorted(split.valid),
        "filter": filters.rules(),
        **{
            f"filter of {name}": filters.for_source(name, settings).rules() or (filters.rules() and "none")
            for name in sorted(filters.by_source)
        },
        **{f"cleaning of {name}": changes for name, changes in sorted(clean.by_source.items())},
        "dedup": dedup.model_dump(exclude_defaults=True, exclude={"against"}),
        "decontaminated_against": [Path(location).name for location in dedup.against],
        "keep_columns": not partition.branch and settings[Read].shard_columns,
        **{section.table: section.model_dump(mode="json", exclude_defaults=True) for section in others},
    }
    shared = {"valid_fraction": split.fraction, "seed": split.seed} | clean.changed()
    shared |= {name: value for name, value in optional.items() if value}
    if not (branch := settings.tokenizers.get(partition.branch)):
        return shared
    # A folder's path would say more about the machine than about the data.
    name = Path(branch.name).name if Path(branch.name).is_absolute() else branch.name
    listed = {"tokenizer": name, "block_size": partition.size} | branch.model_dump(include=_OF_A_BRANCH) | shared
    if traits:
        listed["packing"] = branch.for_model(traits.is_encoder).packing
        listed["end_token"] = traits.end_token if listed["packing"] != "compact" or traits.end == () else None
        if traits.lower_cased or branch.options.get("do_lower_case"):
            listed["do_lower_case"] = True
    return listed
