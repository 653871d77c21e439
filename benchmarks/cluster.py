"""Boosting on two Dask worker processes of one thread each, against xgboost.dask and lightgbm.dask.

Run: python benchmarks/cluster.py [speed] [memory]
"""

import argparse
import pickle
import resource
import sys
import warnings
from functools import partial

import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster, wait
from peers import XGBOOST_PARAMS
from timing import time_call

import sapwood
from sapwood.distributed.shard_actor import ShardActor
from sapwood.utils.progress import report_progress_to

FEATURE_COUNT = 28
TREE_COUNT = 100
DRIVER_HEADROOM_BYTES = 256 << 20  # what the driver may allocate after loading its libraries


def make_dataset(row_count: int, chunk_rows: int):
    rng = da.random.default_rng(0)
    X = rng.standard_normal((row_count, FEATURE_COUNT), chunks=(chunk_rows, -1))
    signal = X[:, 0] * X[:, 1] + da.sin(2 * X[:, 2]) + X[:, 3:10].sum(axis=1) / 3
    noise = rng.standard_normal(row_count, chunks=chunk_rows) / 2
    return X, (signal + noise > 0).astype(np.int32)


def build_boosters(tree_count: int) -> dict:
    import lightgbm
    import xgboost.dask

    return {
        "Sapwood": sapwood.HistGradientBoostingClassifier(
            max_iter=tree_count, early_stopping=False, random_state=0
        ),
        "xgboost.dask": xgboost.dask.DaskXGBClassifier(
            n_estimators=tree_count, max_depth=0, **XGBOOST_PARAMS
        ),
        "lightgbm.dask": lightgbm.DaskLGBMClassifier(n_estimators=tree_count, verbose=-1),
    }


def measure_traffic(client: Client, X, y) -> None:
    """Print the round trips and reply bytes per tree, from the difference between two fits."""

    def install_recorder(dask_worker) -> None:
        original_run = ShardActor.run_calls
        dask_worker.reply_sizes = []

        def run_and_record(actor, message):
            reply = original_run(actor, message)
            dask_worker.reply_sizes.append(len(pickle.dumps(reply)))
            return reply

        ShardActor.run_calls = run_and_record

    def get_cumulative_traffic(dask_worker) -> np.ndarray:
        return np.array([len(dask_worker.reply_sizes), sum(dask_worker.reply_sizes)])

    client.run(install_recorder)
    totals = []
    for tree_count in (1, 41):
        build_boosters(tree_count)["Sapwood"].fit(X, y)
        totals.append(next(iter(client.run(get_cumulative_traffic).values())))
    round_trips, reply_bytes = (totals[1] - 2 * totals[0]) / 40
    print(f"Each tree: {round_trips:.1f} round trips, and {reply_bytes / 1e6:.2f} MB per worker")


def measure_speed(client: Client) -> None:
    X, y = client.persist(list(make_dataset(2_000_000, 250_000)))
    wait([X, y])
    for booster in build_boosters(2).values():  # compile the kernels and import the libraries
        booster.fit(X[:300_000], y[:300_000])
    seconds = {}
    for library, booster in build_boosters(TREE_COUNT).items():
        seconds[library] = time_call(partial(booster.fit, X, y), 0).seconds
        ratio = seconds[library] / seconds["Sapwood"]
        accuracy = float((booster.predict(X) == y).mean().compute())
        print(
            f"{library}: {seconds[library]:.1f} s, {ratio:.2f}× Sapwood's; "
            f"training accuracy {accuracy:.4f}"
        )
    measure_traffic(client, X, y)


def measure_memory(client: Client) -> None:
    def get_resident_bytes() -> int:
        return psutil.Process().memory_info().rss

    def get_driver_and_worker_bytes() -> tuple[int, int]:
        return get_resident_bytes(), sum(client.run(get_resident_bytes).values())

    build_boosters(2)["Sapwood"].fit(*make_dataset(200_000, 100_000))
    limit = psutil.Process().memory_info().data + DRIVER_HEADROOM_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    try:
        np.ones(2 * DRIVER_HEADROOM_BYTES, np.uint8)
        sys.exit("This system does not enforce RLIMIT_DATA.")
    except MemoryError:
        free_mebibytes = DRIVER_HEADROOM_BYTES >> 20
        print(f"The driver is limited to {limit / 1e9:.2f} GB; {free_mebibytes} MiB are free")
    for row_count in (4_000_000, 32_000_000):
        samples = [get_driver_and_worker_bytes()]
        with report_progress_to(
            lambda *_, samples=samples: samples.append(get_driver_and_worker_bytes())
        ):
            build_boosters(3)["Sapwood"].fit(*make_dataset(row_count, 250_000))
        driver_before, workers_before = samples[0]
        driver_after, workers_after = samples[-1]
        print(
            f"{row_count:,} rows ({row_count * FEATURE_COUNT * 8 / 1e9:.1f} GB): "
            f"driver {driver_before / 1e6:.0f} → {driver_after / 1e6:.0f} MB; "
            f"workers hold {(workers_after - workers_before) / row_count:.0f} bytes per row"
        )


def main() -> None:
    sections = {"speed": measure_speed, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=sections)
    warnings.simplefilter("ignore")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    for name in parser.parse_args().sections or sections:
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
            Client(cluster) as client,
        ):
            sections[name](client)


if __name__ == "__main__":
    main()
