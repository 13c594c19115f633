"""Where a job runs.

The launcher (the user's process) starts a driver process, which loads Beam and has a backend:

    launch.py  <- messages.py ->  driver.py  ->  local/, dask/, fn_api.py, cluster.py or dataflow.py

To add a runner, name it in options.py, subclass `backend.Backend`, and list the class in `driver.BACKENDS`.
"""
