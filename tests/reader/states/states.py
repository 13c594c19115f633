"""Saves reader states with the steps that follow them, or resumes from those that a release has saved.

At a release, with that release's code imported: `python states.py save FORMAT torch|tensorflow`.
Add the cases that it prints to a new `formatN.jsonl`. The files of earlier releases never change.
"""

import copy
import hashlib
import itertools
import json
import sys
from pathlib import Path

import numpy as np

import shardwright as sw

HERE = Path(__file__).parent
STORED = HERE.parents[1] / "project"
MOST_STEPS = 8

CROP = "crop(6, random=True, flip=True)"
FIRST_CHAINS = [
    ("format1/golden", f"shuffle(seed=3).resize(8).{CROP}.batch(4).repeat(2)"),
    ("format1/golden", f"shard(2, 1).shuffle(5, seed=1).repeat().resize(8).{CROP}.batch(3)"),
    ("format1/tiny", f"shuffle().repeat(6).resize(8).{CROP}.batch(2, 'drop')"),
]
SECOND_CHAINS = [
    ("format1/golden", "shuffle(run=2, seed=2).repeat(2).random_resized_crop(6).batch(4, 'pad')"),
    ("format2/things", f"shuffle(seed=5).repeat(9).{CROP}.batch(2)"),
    ("format2/regions", "shuffle().repeat(9).random_resized_crop(6).batch(1)"),
    ("format2/tags", f"repeat(9).{CROP}.batch(1)"),
]


def loader_of(case):
    return eval(f"data.{case['chain']}", {"data": sw.open(STORED / case["dataset"], "train")})


def seen(batches):
    """Each step's ids, and a hash of its pixels."""
    steps = []
    for batch in itertools.islice(batches, MOST_STEPS):
        ids = [name.decode() if isinstance(name, bytes) else name for name in batch["id"]]
        steps.append([ids, hashlib.sha256(np.asarray(batch["image"]).tobytes()).hexdigest()[:12]])
    return steps


def after_two_steps(batches):
    batches = iter(batches)
    next(batches), next(batches)
    return batches


def stateful(data):
    from torchdata.stateful_dataloader import StatefulDataLoader

    return StatefulDataLoader(data, batch_size=None)


def saved(adapter, loader):
    """A state in mid-pass. An adapter that has epochs is in its second."""
    if adapter in ("iterator", "to_tf"):
        return after_two_steps(loader).state_dict()
    data = loader.to_dataloader() if adapter == "to_dataloader" else loader.to_torch()
    data.set_epoch(1)
    if adapter == "to_torch":
        return data.state_after(2)
    batches = data if adapter == "to_dataloader" else stateful(data)
    after_two_steps(batches)
    return copy.deepcopy(batches.state_dict())


def resumed(adapter, loader, state):
    if adapter == "to_tf":
        return loader.to_tf(state=state).as_numpy_iterator()
    batches = {
        "iterator": lambda: iter(loader),
        "to_torch": lambda: loader.to_torch(),
        "to_dataloader": lambda: loader.to_dataloader(),
        "torchdata": lambda: stateful(loader.to_torch()),
    }[adapter]()
    batches.load_state_dict(state)
    return batches


def adapters_of(framework, format_version):
    if framework == "tensorflow":
        return ["to_tf"]
    return ["iterator", "to_torch", *(["to_dataloader", "torchdata"] if format_version > 1 else [])]


def save(format_version, framework):
    for dataset, chain in FIRST_CHAINS + (SECOND_CHAINS if format_version > 1 else []):
        for adapter in adapters_of(framework, format_version):
            case = {"dataset": dataset, "chain": chain, "adapter": adapter}
            state = json.loads(json.dumps(saved(adapter, loader_of(case))))
            print(
                json.dumps({**case, "state": state, "next": seen(resumed(adapter, loader_of(case), state))})
            )


def resume(framework):
    """Prints what each stored state gave next, and what it gives now."""
    sys.path.append(str(HERE.parents[1]))
    from earlier_pixels import shrinking_as_they_did

    pairs = []
    for path in sorted(HERE.glob("format*.jsonl")):
        for case in map(json.loads, path.read_text().splitlines()):
            if case["adapter"] in adapters_of(framework, int(path.stem.removeprefix("format"))):
                with shrinking_as_they_did("bilinear" if "random_resized" in case["chain"] else "lanczos"):
                    pairs.append([case, seen(resumed(case["adapter"], loader_of(case), case["state"]))])
    print(json.dumps(pairs))


if __name__ == "__main__":
    if sys.argv[1] == "save":
        save(int(sys.argv[2]), sys.argv[3])
    else:
        resume(sys.argv[2])
