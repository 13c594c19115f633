import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import put

from shardwright import StorageError
from shardwright.dataset.lease import lease


def test_holders_never_overlap(tmp_path):
    inside = []

    def hold(name):
        with lease(str(tmp_path)):
            inside.append(name)
            time.sleep(0.05)
            inside.append(name)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(hold, range(5)))
    assert inside[::2] == inside[1::2]
    assert sorted(inside[::2]) == list(range(5))


def test_a_silent_holder_elsewhere_loses_the_lock_and_a_loser_is_told(tmp_path):
    theirs = put(tmp_path / "theirs", "1 another-host")
    with lease(str(tmp_path), seconds=0.6) as confirm:
        assert not theirs.exists()
        confirm()
    with lease(str(tmp_path)) as confirm:
        next(tmp_path.iterdir()).unlink()
        with pytest.raises(StorageError, match="took the lock"):
            confirm()
