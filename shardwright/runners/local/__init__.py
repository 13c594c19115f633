"""A Beam runner for this machine's cores.

    runner.py      in the caller's process: hands a pipeline of their own to a driver
    backend.py     in the driver: runs that, or a build's pipeline
    forked.py      the workers, and what the driver says to them
    schedule.py    which stage (../stages/) a free worker takes up

Workers are forked from the driver, and never from the caller, whose threads and libraries a fork would break.
"""
