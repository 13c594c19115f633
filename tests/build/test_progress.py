"""What the launcher makes of the files through which workers report."""

import pytest

from shardwright import storage
from shardwright.cli.demo import draw_source
from shardwright.job import BuildStage, StageProgress
from shardwright.pipelines import open_job


@pytest.fixture
def job(tmp_path):
    draw_source(str(tmp_path / "raw"))
    with open_job(tmp_path / "raw", tmp_path / "out") as job:
        yield job


def test_a_report_that_a_worker_is_still_writing_does_not_count(job):
    job.report_total(BuildStage.PREPARING, 10)
    job.report_done(BuildStage.PREPARING, "first", 3)
    with storage.create(storage.join(job.progress_folder, "p.second.4")):
        assert job.progress() == StageProgress(BuildStage.PREPARING, 3, 10)
    assert job.progress() == StageProgress(BuildStage.PREPARING, 7, 10)


def test_half_of_a_large_images_name_is_not_read(job):
    with storage.create(storage.join(job.large_images_folder, "worker")) as note:
        note.write(b"huge")
        note.flush()
        assert job.large_images_in_hand() == []
        note.write(b".png")
    assert job.large_images_in_hand() == ["huge.png"]
