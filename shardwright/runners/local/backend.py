"""The driver's side of the local runner."""

from shardwright.errors import ShardwrightError
from shardwright.job import Job
from shardwright.runners.backend import Backend
from shardwright.runners.local.forked import ForkedWorkers, pickle_stages
from shardwright.runners.messages import PickledStages, StagesEnded, WorkerFailure
from shardwright.runners.stages.translate import translate


class LocalBackend(Backend):
    _workers: ForkedWorkers | None = None

    def start(self) -> None:
        self._workers = ForkedWorkers(self.runner.parallelism())

    def run(self, job: Job) -> bool:
        assert self._workers is not None
        # Checking our own types again would slow every start.
        pipeline = self.make_pipeline(job, pipeline_type_check=False)
        self._workers.run(pickle_stages(translate(pipeline).stages))
        return True

    def run_stages(self, stages: PickledStages) -> StagesEnded | ShardwrightError:
        """Run a pipeline that the launcher has made."""
        assert self._workers is not None
        try:
            return StagesEnded(self._workers.run(stages))
        except WorkerFailure as failure:
            return StagesEnded({}, failure)
        except ShardwrightError as lost_worker:
            return lost_worker

    def stop(self) -> None:
        if self._workers:
            self._workers.stop()
