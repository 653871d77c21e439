"""A parallel map on threads, or on the Dask cluster that joblib is configured to use."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from joblib.parallel import get_active_backend

from sapwood.utils.progress import Progress, report_progress_to
from sapwood.utils.threads import map_threads

if TYPE_CHECKING:
    from distributed import Client


def get_joblib_dask_client() -> Client | None:
    """Return the client of `joblib.parallel_config(backend="dask")`, or None outside it."""
    backend, _ = get_active_backend()
    # Importing the class would import Dask.
    return backend.client if type(backend).__name__ == "DaskDistributedBackend" else None


def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int, label: str
) -> list[Result]:
    """Return `function(item)` for each item, in order, and report progress under `label`."""
    client = get_joblib_dask_client()
    with Progress(label, len(items)) as progress:
        if client is not None:
            return _map_on_cluster(client, function, items, progress)

        def process_item(item: Item) -> Result:
            with report_progress_to(None):
                result = function(item)
            progress.advance()
            return result

        return map_threads(process_item, items, n_threads)


def _map_on_cluster[Item, Result](
    client: Client, function: Callable[[Item], Result], items: Sequence[Item], progress: Progress
) -> list[Result]:
    """Run the map on Dask. Each worker receives `function`, and the data that it binds, once."""
    from dask import delayed
    from distributed import as_completed

    # Dask can recompute a task after losing a worker, but cannot recover scattered data.
    function_task = delayed(function, traverse=False)
    tasks = [delayed(_call_function)(function_task, delayed(x, traverse=False)) for x in items]
    futures = client.compute(tasks)
    for _ in as_completed(futures):
        progress.advance()
    return list(client.gather(futures))


def _call_function[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    return function(item)
