"""Train ResNet-18 on any number of processes, with checkpoints and an exact evaluation.

    torchrun --nproc-per-node 2 examples/train_torch.py out/flowers --checkpoint run.pt

The same command goes on from the checkpoint, in the middle of an epoch too, and so does one with another
number of processes. Once training is done, it only evaluates.
"""

import argparse
import json
import os

import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from torchvision.models import resnet18

import shardwright as sw


def arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", help="OUT/NAME, with the splits train and val")
    parser.add_argument("--checkpoint", required=True, help="the file to resume from and to save to")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--size", type=int, default=48, help="the side of the crop")
    parser.add_argument("--batch", type=int, default=32, help="over all processes")
    parser.add_argument("--workers", type=int, default=0, help="DataLoader workers for each process")
    parser.add_argument("--save-every", type=int, default=100, help="steps between checkpoints")
    parser.add_argument("--stop-at", type=int, help="save and stop after this step, as if pre-empted")
    return parser.parse_args()


def scaled(images):
    return images.float() / 127.5 - 1


def train(model, loader, options, rank):
    data = loader.to_torch()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=len(loader))
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    done = 0
    if os.path.exists(options.checkpoint):
        saved = torch.load(options.checkpoint)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        data.load_state_dict(saved["data"])
        done = saved["step"]
    if done == len(loader):
        return done

    parallel = DistributedDataParallel(model) if dist.is_initialized() else model
    for steps, batch in enumerate(DataLoader(data, batch_size=None, num_workers=options.workers), 1):
        loss = cross_entropy(parallel(scaled(batch["image"])), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()

        done += 1
        if rank == 0 and done % loader.steps_per_epoch == 0:
            print(f"epoch {done // loader.steps_per_epoch}: loss {loss.item():.3f}", flush=True)
        if rank == 0 and (done % options.save_every == 0 or done in (options.stop_at, len(loader))):
            # The data's state is the same on every rank, so one rank saves it for all.
            saved = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**saved, "data": data.state_after(steps), "step": done}, f"{options.checkpoint}.new")
            os.replace(f"{options.checkpoint}.new", options.checkpoint)
        if done == options.stop_at:
            break
    return done


@torch.no_grad()
def evaluate(model, loader):
    """The number of right answers and of samples, over all ranks. The mask leaves the padding out."""
    if dist.is_initialized():
        for buffer in model.buffers():  # Each rank has batch statistics of its own; rank 0's were saved.
            dist.broadcast(buffer, 0)
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64)
    for batch in loader.to_torch():
        right = model(scaled(batch["image"])).argmax(1) == batch["label"]
        counts += torch.stack([right[batch["mask"]].sum(), batch["mask"].sum()])
    if dist.is_initialized():
        dist.all_reduce(counts)
    return counts.tolist()


def main():
    options = arguments()
    world_size, rank = 1, 0
    if dist.is_torchelastic_launched():
        dist.init_process_group("gloo")
        world_size, rank = dist.get_world_size(), dist.get_rank()
    size, side = options.size, options.size * 8 // 7

    training = (
        sw.open(options.dataset, "train")
        .shard()
        .shuffle(seed=0)
        .resize(side)
        .crop(size, random=True, flip=True)
        .batch(options.batch // world_size, remainder="drop")
        .repeat(options.epochs)
        .prefetch(2)
    )
    held_out = sw.open(options.dataset, "val").shard().resize(side).crop(size).batch(32, remainder="pad")

    torch.manual_seed(0)
    # The weights take the memory format that the images come in.
    model = resnet18(num_classes=len(training.classes)).to(memory_format=torch.channels_last)
    step = train(model, training, options, rank)
    right, samples = evaluate(model, held_out)
    if rank == 0:
        print(json.dumps({"step": step, "samples": samples, "right": right, "accuracy": right / samples}))
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
