"""A Beam runner for `dask.distributed`. Beam's own lacks `Impulse`, tagged outputs and `Reshuffle`.

    runner.py      connects, and waits for the graph
    graph.py       the pipeline's stages (../stages/) -> Dask bags, joined by Dask's shuffle
    tasks.py       what a worker runs: one stage over one partition (partitions.py), with its result saved
    instances.py   the stages that a worker has set up, between its tasks
    checks.py      whether a worker has this code, and sees the files

Between tasks, elements travel as compressed blocks (blocks.py). The scheduler imports only tasks.py and what
that imports, so it never loads Beam.
"""
