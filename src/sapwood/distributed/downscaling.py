"""Keeping an adaptive cluster from retiring the workers of a fit."""

from typing import TYPE_CHECKING

from distributed import SchedulerPlugin

if TYPE_CHECKING:
    from distributed.scheduler import Scheduler, WorkerState

ACTOR_KEY_PREFIX = "sapwood-"


class KeepFittingWorkers(SchedulerPlugin):
    """Exempts workers with Sapwood's actors from downscaling, since actors' calls are not tasks.

    It holds no state, so a client that crashes leaves no worker exempt.
    """

    name = "sapwood-keep-fitting-workers"
    idempotent = True

    def valid_workers_downscaling(
        self, scheduler: Scheduler, workers: list[WorkerState]
    ) -> list[WorkerState]:
        """Return those of `workers` that may be retired."""
        return [
            worker
            for worker in workers
            if not any(str(actor.key).startswith(ACTOR_KEY_PREFIX) for actor in worker.actors)
        ]
