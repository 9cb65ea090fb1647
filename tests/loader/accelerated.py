"""Run by torchrun: notes the rows that this rank gets under each way of using accelerate."""

import json
from itertools import islice
from pathlib import Path

import accelerate
import datasets
import torch
import transformers
from torch.utils.data import DataLoader

import corpus_assets
from corpus_assets import CausalCollator, CorpusError, Loader

PATH, DOCUMENTED = "out/datasets/pretrain", json.loads(Path("documented.json").read_text())
accelerator = accelerate.Accelerator(cpu=True)
if not torch.distributed.is_initialized():
    torch.distributed.init_process_group("gloo")
ranks = {"rank": accelerator.process_index, "world_size": accelerator.num_processes}
torch.manual_seed(0)
model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_positions=64, n_embd=8, n_layer=1, n_head=1)).eval()
seen = {}


def ids_of(batch):
    starts = (batch["position_ids"].flatten() == 0).nonzero().flatten().tolist()
    assert batch["cu_seq_lens_q"].tolist() == [*starts, batch["input_ids"].numel()]
    assert batch["max_length_q"] == batch["cu_seq_lens_q"].diff().max()
    return batch["input_ids"].tolist()


def run_documented(name, **names):
    names |= {"accelerate": accelerate, "corpus_assets": corpus_assets, "torch": torch, "transformers": transformers}
    exec(DOCUMENTED[name], names)
    return names


def documented(accelerator):
    return run_documented("accelerate", accelerator=accelerator)["batches"]


def prepared(accelerator, **options):
    loader = Loader(PATH, 3, collate_fn=CausalCollator(pad_to_multiple_of=64), **options)
    if not accelerator.use_stateful_dataloader:
        accelerator.register_for_checkpointing(loader)
    return accelerator.prepare(DataLoader(loader, batch_size=None))


def with_a_restart(make_batches, **config):
    """Return the batches of a run that is saved after five steps, and goes on in new objects."""
    first, second = (
        accelerate.Accelerator(cpu=True, dataloader_config=accelerate.DataLoaderConfiguration(**config)) for _ in "12"
    )
    try:
        before = [*map(ids_of, islice(make_batches(first), 5))]
    except CorpusError as error:
        return str(error)
    checkpoint = f"checkpoint-{len(seen)}"
    first.save_state(checkpoint)
    first.wait_for_everyone()
    batches = make_batches(second)
    second.load_state(checkpoint)
    return [*before, *map(ids_of, batches)]


seen["documented"] = with_a_restart(documented)
seen["prepared"] = with_a_restart(prepared)
seen["with ranks"] = with_a_restart(lambda accelerator: prepared(accelerator, **ranks))
seen["stateful"] = with_a_restart(prepared, use_stateful_dataloader=True)
seen["not dispatched"] = with_a_restart(prepared, dispatch_batches=False)
epochs = prepared(accelerator)
_, seen["second epoch"] = ([*map(ids_of, epochs)] for _ in range(2))

seen["validation"] = []
rows = len(Loader(PATH, 1, "validation"))
# In the second case each process stands for many ranks, of which the last have no rows.
for batch_size, world_size in [(4, ranks["world_size"]), (1, rows + 2)]:
    own_ranks = range(ranks["rank"], world_size, ranks["world_size"])
    loaders = [Loader(PATH, batch_size, "validation", rank, world_size, CausalCollator()) for rank in own_ranks]
    validation = (batch for loader in loaders for batch in loader)
    seen["validation"].append(
        run_documented("validation", model=model, validation=validation, device="cpu")["mean_loss"]
    )
(everything,) = Loader(PATH, rows, "validation", collate_fn=CausalCollator())
seen["validation in one batch"] = model(**everything, use_cache=False).loss.item()

arguments = transformers.TrainingArguments(
    "model", max_steps=2, per_device_train_batch_size=2, remove_unused_columns=False, use_cpu=True, save_strategy="no"
)
try:
    transformers.Trainer(model, arguments, CausalCollator(), Loader(PATH, 2)).train()
except CorpusError as error:
    seen["Trainer"] = str(error)
seen["streamed"] = []
model.register_forward_pre_hook(lambda _, args, batch: seen["streamed"].append(ids_of(batch)), with_kwargs=True)
stream = datasets.load_dataset(PATH, split="train", streaming=True)
transformers.Trainer(model, arguments, CausalCollator(), stream).train()

Path(f"seen-{ranks['rank']}.json").write_text(json.dumps(seen))
torch.distributed.destroy_process_group()
