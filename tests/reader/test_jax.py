"""Real JAX, in processes of its own."""

import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_python

import shardwright as sw

RANK = """
import json, sys
import jax
import jax.numpy as jnp
import shardwright as sw

dataset, address, rank = sys.argv[1:]
train = sw.open(dataset)
steps_before_joining = len(train.shard())  # It must not start JAX's devices.
jax.config.update("jax_cpu_collectives_implementation", None)  # Gloo would listen beyond loopback.
jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)

@jax.jit
def step(weights, images, labels):
    def loss(weights):
        scores = jax.nn.log_softmax(images.reshape(len(images), -1) / 255 @ weights)
        return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()
    value, gradient = jax.value_and_grad(loss)(weights)
    return weights - 0.01 * gradient, value

weights = jnp.zeros((8 * 8 * 3, len(train.classes)))
ids, losses = [], []
for batch in train.shard().shuffle(seed=3).resize((8, 8)).batch(5).prefetch(2):
    ids.append(batch["id"].tolist())
    weights, before = step(weights, batch["image"], batch["label"])
    losses.append([float(before), float(step(weights, batch["image"], batch["label"])[1])])
jax.distributed.shutdown()
print(json.dumps({"alone": steps_before_joining, "ids": ids, "losses": losses}))
"""


def test_two_processes_share_an_epoch_and_take_jitted_steps(photos):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    env = {"JAX_PLATFORMS": "cpu"}
    with ThreadPoolExecutor() as threads:
        ranks = list(threads.map(lambda rank: run_python(RANK, photos, address, rank, env=env), range(2)))

    whole = sw.open(photos).shuffle(seed=3).resize((8, 8)).batch(10)
    together = [first + second for first, second in zip(ranks[0]["ids"], ranks[1]["ids"], strict=True)]
    assert together == [batch["id"].tolist() for batch in whole]
    for rank in ranks:
        assert rank["alone"] == 50
        assert rank["losses"][0][0] == pytest.approx(np.log(3))
        assert all(after < before for before, after in rank["losses"])
