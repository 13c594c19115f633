"""One of two ranks, which trains in each of the other PyTorch frameworks and notes what it was given."""

import copy
import json
import sys
from pathlib import Path

import accelerate
import timm.data
import torch
import transformers
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision.transforms import v2

import shardwright as sw

folder = Path(sys.argv[2])
accelerator = accelerate.Accelerator(cpu=True)
train = sw.open(sys.argv[1])
recipe = train.shard().shuffle().random_resized_crop(40).batch(4)
found = {}


def note(name, epoch, images, labels):
    found.setdefault(name, []).append([epoch, labels.tolist(), images.float().sum((1, 2, 3)).tolist()])


def with_a_plain_loop():
    batches = recipe.to_dataloader(2, as_supervised=True, persistent_workers=True)
    for epoch in range(3):
        for step, batch in enumerate(batches):
            note("loop", epoch, *batch)
            if (epoch, step) == (1, 0):
                state = json.dumps(batches.state_dict())
    batches = recipe.to_dataloader(as_supervised=True)
    batches.load_state_dict(json.loads(state))
    for epoch in range(batches.epoch, 3):
        for batch in batches:
            note("loop resumed", epoch, *batch)


def with_accelerate():
    batches = accelerator.prepare(recipe.to_dataloader(as_supervised=True))
    for epoch in range(3):
        for batch in batches:
            note("accelerate", epoch, *batch)
    batches = accelerator.prepare(recipe.to_dataloader(as_supervised=True))
    batches.set_epoch(1)
    for batch in accelerator.skip_first_batches(batches, 1):
        note("accelerate resumed", 1, *batch)
    for batch in batches:
        note("accelerate resumed", 2, *batch)


def with_accelerates_own_states():
    def prepared(workers, epoch=0):
        batches = recipe.to_dataloader(workers, as_supervised=True)
        batches.set_epoch(epoch)
        return accelerate.data_loader.prepare_data_loader(batches, use_stateful_dataloader=True)

    for workers in (0, 2):
        name, states = f"stateful {workers}", []
        batches = prepared(workers)
        for epoch in range(3):
            for batch in batches:
                note(name, epoch, *batch)
                states.append(copy.deepcopy(batches.state_dict()))
        for how, state, epochs in (("resumed", states[3], (1, 2)), ("resumed at the end", states[5], (2,))):
            batches = prepared(workers)
            batches.load_state_dict(state)
            for epoch in epochs:
                for batch in batches:
                    note(f"{name} {how}", epoch, *batch)

    batches = prepared(1)
    batches.set_epoch(2)
    found["set too late"] = refusal(batches)
    for batch in prepared(1, epoch=2):
        note("set in time", 2, *batch)


def with_torchdata():
    data = recipe.to_torch(as_supervised=True)
    batches = StatefulDataLoader(data, batch_size=None)
    for epoch in range(3):
        for step, batch in enumerate(batches):
            note("torchdata", epoch, *batch)
            if (epoch, step) == (1, 0):
                state = batches.state_dict()
    data = recipe.to_torch(as_supervised=True)
    batches = StatefulDataLoader(data, batch_size=None)
    batches.load_state_dict(state)
    for epoch in (1, 2):
        for batch in batches:
            note("torchdata resumed", epoch, *batch)


def with_timm():
    batches = timm.data.create_loader(
        train.to_dataset(), 40, 4, is_training=True, distributed=True, use_prefetcher=False, num_workers=1
    )
    for epoch in range(3):
        batches.sampler.set_epoch(epoch)  # As timm's own train.py does.
        for images, labels in batches:
            assert images.shape == (4, 3, 40, 40)
            note("timm", epoch, images, labels)


class Classifier(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name = name
        self.linear = torch.nn.Linear(3, 24)

    def forward(self, pixel_values, labels):
        note(self.name, len(found.get(self.name, ())) // 3, pixel_values, labels)
        return {"loss": torch.nn.functional.cross_entropy(self.linear(pixel_values.mean((2, 3))), labels)}


def with_the_trainer():
    transform = v2.Compose([v2.RandomResizedCrop(40), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    data = train.to_dataset(transform, names=("pixel_values", "labels"))
    arguments = transformers.TrainingArguments(
        folder, 4, num_train_epochs=3, use_cpu=True, save_steps=4, disable_tqdm=True, ddp_backend="gloo"
    )
    transformers.Trainer(Classifier("trainer"), arguments, train_dataset=data).train()
    resumed = transformers.Trainer(Classifier("trainer resumed"), arguments, train_dataset=data)
    resumed.train(str(folder / "checkpoint-4"))


def refusal(batches):
    try:
        next(iter(batches))
    except sw.UsageError as error:
        return str(error)


def with_mistakes():
    DataLoader = torch.utils.data.DataLoader
    found["sharded twice"] = refusal(accelerator.prepare(DataLoader(recipe.to_torch(), batch_size=None)))
    small = train.resize((8, 8)).batch(4)
    found["not sharded"] = [refusal(small.shuffle().to_torch()), refusal(small.to_dataloader())]
    ways_out = [small.shuffle().shard(1, 0).to_torch(), small.shard(1, 0).to_dataloader()]
    ways_out += [small.shuffle().to_dataloader(), accelerator.prepare(small.to_dataloader())]
    found["steps"] = [len(list(batches)) for batches in ways_out]


with_a_plain_loop()
with_accelerate()
with_accelerates_own_states()
with_torchdata()
with_timm()
with_the_trainer()
with_mistakes()
(folder / f"{accelerator.process_index}.json").write_text(json.dumps(found))
accelerator.wait_for_everyone()
