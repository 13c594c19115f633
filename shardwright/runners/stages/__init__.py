"""A Beam pipeline as stages: runs of steps with no shuffle between them. Forked workers and Dask run them."""
