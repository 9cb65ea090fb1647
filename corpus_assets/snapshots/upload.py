"""Publishing a snapshot. Only its dataset goes, since its settings, origins and record tell what a card withholds."""

from huggingface_hub import HfApi

from corpus_assets.config import Publish
from corpus_assets.description import DESCRIPTION
from corpus_assets.errors import CorpusError
from corpus_assets.publish.cards import CARD, ID_MAP
from corpus_assets.publish.current import DatasetFiles, File
from corpus_assets.publish.hub import Upload, upload_files
from corpus_assets.snapshots.snapshot import Snapshot
from corpus_assets.storage.disk import Disk, state_folder


def upload_snapshot(snapshot: Snapshot, target: Publish, api: HfApi) -> Upload:
    store, description = snapshot.store, snapshot.description
    shards = {shard["path"]: File(shard["path"], shard["bytes"], shard["xxh3_128"]) for shard in description["shards"]}
    notes = {
        name: store.read(name) or b"" for name in {CARD, ID_MAP}.intersection(description["notes"]) | {DESCRIPTION}
    }
    damaged = [path for path, file in shards.items() if store.digest_of(path) != file.content]
    damaged += [name for name, data in notes.items() if not data]
    if damaged:
        raise CorpusError(f"{snapshot.name}/{damaged[0]} is missing, or is not as it was written.")
    state = Disk(state_folder("published-snapshots"))  # nothing is written into a snapshot
    with state.lock():
        return upload_files(store, state, description["dataset"], DatasetFiles("", shards, notes), target, api)
