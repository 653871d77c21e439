import os
import pickle
import shutil
import signal
import time
from itertools import pairwise

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support import penguins

import sapwood
from sapwood.cli import run
from sapwood.distributed.shard_actor import MethodCall, ShardActor, WorkerLostError
from sapwood.engines.histogram import binning
from sapwood.jit.cache import SUFFIX, get_cache_directory
from sapwood.tree.binned_tree import fit_binned
from sapwood.utils.progress import report_progress_to

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.xdist_group("dask")


def start_cluster(**environment):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, env=environment, **settings
    )
    return cluster, distributed.Client(cluster, timeout=20)


@pytest.fixture(scope="module")
def client():
    cluster, client = start_cluster()
    with cluster, client:
        yield client


@pytest.fixture(scope="module")
def table():
    """Return a table that is sorted, so that partitions lack classes and categories."""
    rng = np.random.default_rng(0)
    n_rows = 6000
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "late": np.where(np.arange(n_rows) < 3000, np.nan, rng.random(n_rows)),
            "colour": np.sort(rng.choice(["red", "green", "blue", "grey", "pink"], n_rows)),
            "shop": pd.Series(rng.integers(300, size=n_rows)).map("s{}".format),
            "day": np.datetime64("2026-01-01") + rng.integers(90, size=n_rows).astype("m8[D]"),
        }
    )
    values = (
        X["size"]
        + X["colour"].str.len()
        + X["shop"].str[-1].astype(int) / 4
        + rng.normal(size=n_rows)
    )
    classes = pd.Series(np.where(X.index > 5000, "last", np.where(values > 5, "high", "low")))
    return X, values, classes, pd.Series(rng.uniform(0, 2, n_rows) * (X.index > 9))


def to_dask_frame(frame, boundaries):
    partitions = [frame.iloc[start:stop] for start, stop in pairwise([0, *boundaries, len(frame)])]
    return dd.from_delayed([dask.delayed(rows) for rows in partitions], meta=frame.iloc[:0])


def assert_same_trees(first, second):
    assert first.schema == second.schema and np.array_equal(first.baseline, second.baseline)
    for one, other in zip(first.trees, second.trees, strict=True):
        for field in ("nodes", "routes", "n_rows", "entries"):
            assert np.array_equal(getattr(one, field), getattr(other, field))
        assert np.array_equal(one.moments[:, 2:], other.moments[:, 2:])


@pytest.mark.parametrize(
    "boundaries", [[], [0, 10, 10, 2999, 5500]], ids=["one_partition", "uneven"]
)
@pytest.mark.parametrize(
    "options",
    [
        {"loss": "log_loss", "class_weight": "balanced", "subsample": 0.7, "early_stopping": True},
        {"loss": "squared_error", "max_features": 0.6, "monotonic_cst": {"size": 1}},
        {"loss": "absolute_error", "max_leaf_nodes": None, "min_samples_leaf": 90},
    ],
    ids=lambda options: options["loss"],
)
def test_boosting_equals_the_local_fit(client, table, boundaries, options, monkeypatch):
    monkeypatch.setattr(binning, "MAX_SAMPLE_ROWS", 700)
    X, values, classes, weights = table
    is_classification = options["loss"] == "log_loss"
    estimator_class = (
        sapwood.HistGradientBoostingClassifier
        if is_classification
        else sapwood.HistGradientBoostingRegressor
    )
    rows = (X, classes if is_classification else values, weights)
    local = estimator_class(max_iter=3, random_state=0, **options).fit(*rows)
    remote = estimator_class(max_iter=3, random_state=0, **options).fit(
        *(to_dask_frame(data, boundaries) for data in rows)
    )
    assert_same_trees(local.model_, remote.model_)
    np.testing.assert_allclose(local.validation_score_, remote.validation_score_)


@pytest.mark.parametrize("first_weight", [0.0, 1.0, 0.5])
def test_shards_that_merge_equal_rows_equal_the_local_fit(client, first_weight):
    rng = np.random.default_rng(0)
    X = rng.integers(6, size=(18_000, 3)) * 1.0
    y = (X.sum(axis=1) + rng.integers(3, size=len(X))) / 7
    weights = np.where(np.arange(len(X)) < 8500, first_weight, 1.0)
    model = sapwood.HistGradientBoostingRegressor(max_iter=3, random_state=0)
    local = clone(model).fit(X, y, weights)
    model.fit(*(da.from_array(a, ((8500, 9500), *a.shape[1:])) for a in (X, y, weights)))
    assert_same_trees(local.model_, model.model_)


@pytest.mark.parametrize("loss", ["tweedie", "huber"])
@pytest.mark.slow
def test_offsets_equal_the_local_fit(client, table, loss):
    X, values, _, weights = table
    X = X.assign(exposure=weights)
    frame, y = (to_dask_frame(data, [10, 10, 2999]) for data in (X, values.abs()))
    model = sapwood.HistGradientBoostingRegressor(loss, max_iter=3, random_state=0)
    local = clone(model).fit(X, values.abs(), offset="exposure")
    assert_same_trees(local.model_, model.fit(frame, y, offset="exposure").model_)
    np.testing.assert_array_equal(model.predict(frame).compute(), local.predict(X))

    matrix, y, offset = (data.to_numpy() for data in (X[["size"]], values.abs(), weights))
    matrix_chunks, y_chunks, offset_chunks = (da.from_array(a, 2500) for a in (matrix, y, offset))
    expected = local.fit(matrix, y, offset=offset).predict(matrix, offset=offset)
    model.fit(matrix_chunks, y_chunks, offset=offset_chunks)
    actual = model.predict(matrix_chunks, offset=offset_chunks).compute()
    np.testing.assert_array_equal(actual, expected)
    with pytest.raises(ValueError, match="needs `offset`"):
        model.predict(matrix_chunks)
    with pytest.raises(ValueError, match="callable loss needs X in memory"):
        model.set_params(loss=lambda y, raw: (raw - y, 1)).fit(matrix_chunks, y_chunks)


def test_forests_with_a_custom_criterion_equal_the_local_fit(client, table):
    X, _, classes, _ = table
    criterion = sapwood.make_criterion("cubic", lambda p: p - p**3)
    forest = sapwood.RandomForestClassifier(4, criterion=criterion, max_depth=3, random_state=0)
    expected = clone(forest).fit(X, classes)
    with joblib.parallel_config(backend="dask"):
        forest.fit(X, classes)
    assert_same_trees(forest.model_, expected.model_)


def test_arrays_with_a_validation_set(client):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 6))
    y = X[:, 0] * X[:, 1] > 0
    local = sapwood.HistGradientBoostingClassifier(max_iter=4).fit(
        X[:1500], y[:1500], X_val=X[1500:], y_val=y[1500:]
    )
    dask_X, dask_y = da.from_array(X, (400, 4)), da.from_array(y, 650)
    remote = sapwood.HistGradientBoostingClassifier(max_iter=4)
    remote.fit(dask_X[:1500], dask_y[:1500], X_val=dask_X[1500:], y_val=dask_y[1500:])
    assert_same_trees(local.model_, remote.model_)
    np.testing.assert_allclose(local.validation_score_, remote.validation_score_)
    lazy = remote.predict_proba(dask_X)
    assert isinstance(lazy, da.Array) and np.array_equal(lazy.compute(), local.predict_proba(X))


@pytest.mark.slow
def test_single_trees_are_the_local_histogram_trees(client, table):
    X, values, classes, _ = table
    trees = (
        sapwood.DecisionTreeClassifier(criterion="entropy"),
        sapwood.DecisionTreeRegressor(max_leaf_nodes=40),
    )
    for tree, y in zip(trees, (classes, values), strict=True):
        local = fit_binned(tree, X, y, None)
        assert_same_trees(
            local, tree.fit(to_dask_frame(X, [2000, 4500]), to_dask_frame(y, [2000, 4500])).model_
        )
        assert tree.score(X, y) > 0.6


def test_prediction_is_lazy_and_by_partition(client):
    X, y = penguins()
    model = sapwood.DecisionTreeClassifier(max_depth=3).fit(X, y)
    expected = model.predict(X)
    frame = to_dask_frame(X, [0, 100])
    lazy = model.predict(frame)
    probabilities = model.predict_proba(frame)
    assert lazy.npartitions == 3 and list(probabilities.columns) == list(model.classes_)
    assert np.array_equal(probabilities.compute(), model.predict_proba(X))
    model.fit(X, y[::-1])
    assert lazy.compute().tolist() == expected.tolist()


@pytest.mark.parametrize(
    "model",
    [
        sapwood.RandomForestClassifier(),
        sapwood.C45Classifier(),
        sapwood.AdaBoostClassifier(),
        sapwood.DecisionTreeClassifier(prune="cv"),
        sapwood.DecisionTreeClassifier(criterion="gain_ratio"),
    ],
    ids=str,
)
def test_others_refuse_instead_of_collecting(client, model):
    X, y = penguins()
    with pytest.raises(ValueError, match="rows in memory"):
        model.fit(to_dask_frame(X, [100]), to_dask_frame(y, [100]))


def test_forests_and_comparisons_run_on_the_cluster(client):
    X, y = penguins()
    local = sapwood.RandomForestClassifier(12, random_state=0).fit(X, y)
    compared = sapwood.compare_criteria(X, y, folds=3, repeats=1, random_state=0)
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as stream:
        remote = sapwood.RandomForestClassifier(12, random_state=0).fit(X, y)
        distributed_comparison = sapwood.compare_criteria(X, y, folds=3, repeats=1, random_state=0)
    assert sum(str(task["key"]).startswith("_call") for task in stream.data) == 2 + 3
    assert_same_trees(local.model_, remote.model_)
    assert np.array_equal(compared.by_fold["accuracy"], distributed_comparison.by_fold["accuracy"])


@pytest.mark.parametrize("model", ["boosting", "tree", "forest"])
def test_commands_take_a_scheduler_and_a_directory(client, tmp_path, capsys, model):
    X, y = penguins()
    directory = tmp_path / "penguins"
    saved = tmp_path / "model.sapwood"
    directory.mkdir()
    shuffled = X.assign(species=y).sample(frac=1, random_state=0)
    for number, (start, stop) in zip(
        (1, 2, 3, 10), [(0, 150), (150, 150), (150, 340), (340, 344)], strict=True
    ):
        shuffled[start:stop].to_parquet(directory / f"data.{number}.parquet")
    cluster = ["--scheduler", client.scheduler.address]
    fit = [
        "fit",
        str(directory),
        "--target",
        "species",
        "--model",
        model,
        "--no-cv",
        "-o",
        str(saved),
    ]
    assert run([*fit, *cluster]) == 0
    fitted = sapwood.load(saved)
    assert list(fitted.feature_names_in_) == list(X) and fitted.score(X, y) > 0.97
    for cluster_arguments in (cluster, []):
        capsys.readouterr()
        assert run(["predict", str(saved), str(directory), *cluster_arguments]) == 0
        assert capsys.readouterr().out.split()[1:] == fitted.predict(shuffled).tolist()
    if model != "tree":
        assert run(fit) == 0
        assert_same_trees(fitted.model_, sapwood.load(saved).model_)


def test_the_fit_command_reads_offsets_on_the_workers(client, table, tmp_path):
    X, values, _, weights = table
    frame = X[["size"]].assign(exposure=weights, value=values)
    for index in range(2):
        frame[index::2].to_parquet(tmp_path / f"{index}.parquet")
    saved = tmp_path / "model.sapwood"
    fit = ["fit", str(tmp_path), "-t", "value", "--model", "boosting", "--trees", "2", "--no-cv"]
    predictions = []
    for cluster in (["--scheduler", client.scheduler.address], []):
        assert run([*fit, "--offset", "exposure", "-o", str(saved), *cluster]) == 0
        predictions.append(sapwood.load(saved).predict(frame))
        saved.unlink()
    np.testing.assert_array_equal(*predictions)


@pytest.mark.slow
def test_workers_share_a_cold_compile_cache(table, tmp_path):
    X, values, _, _ = table
    local = sapwood.HistGradientBoostingRegressor(max_iter=2, random_state=0).fit(X, values)
    rows = [to_dask_frame(data, [1500, 3000, 4500]) for data in (X, values)]
    for path in get_cache_directory().glob(f"*{SUFFIX}"):  # one cold kernel is enough
        if not path.name.startswith("_map_to_bins"):
            shutil.copy(path, tmp_path)
    inodes = []
    for _ in ("cold", "warm"):
        cluster, client = start_cluster(SAPWOOD_CACHE_DIR=str(tmp_path), SAPWOOD_IGNORE_BUNDLE="1")
        with cluster, client:
            assert_same_trees(local.model_, clone(local).fit(*rows).model_)
        inodes.append({path.name: path.stat().st_ino for path in tmp_path.iterdir()})
    # Compiling a kernel again, as after a failed checksum, replaces its file by an atomic rename.
    assert any(name.startswith("_map_to_bins") for name in inodes[0])
    assert inodes[0] == inodes[1]


@pytest.mark.parametrize("form", ["lazy", "persisted", "arrays", "repartitioned"])
def test_columns_of_a_parquet_frame_fit_as_they_do_locally(client, tmp_path, form):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1200, 6)), columns=list("abcdey"))
    rows["y"] += rows["a"]
    rows["weight"] = rng.integers(1, 4, len(rows))
    dd.from_pandas(rows, npartitions=6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    local, remote = (
        [source.drop(columns=["y", "weight"]), source["y"], source["weight"]]
        for source in (rows, frame)
    )
    if form == "persisted":
        remote[1:] = [column.persist() for column in remote[1:]]
    elif form == "arrays":
        local = [columns.to_numpy() for columns in local]
        remote = [collection.to_dask_array() for collection in remote]
    elif form == "repartitioned":
        remote[:2] = (
            to_dask_frame(local[0], [0, 500, 1200]),
            to_dask_frame(local[1], [0, 7, 7, 900, 1200]),
        )
    model = sapwood.HistGradientBoostingRegressor(max_iter=3)
    assert_same_trees(clone(model).fit(*local).model_, model.fit(*remote).model_)


def test_collections_of_different_lengths_are_refused(client, table):
    X, values, _, _ = table
    with pytest.raises(ValueError, match="X has 6,000 rows but y has 5,000"):
        sapwood.HistGradientBoostingRegressor().fit(
            to_dask_frame(X, [9]), to_dask_frame(values[:5000], [])
        )


@pytest.mark.slow
def test_an_adaptive_cluster_retires_workers_only_after_the_fit(table):
    X, values, _, _ = table
    cluster, client = start_cluster()
    worker_counts = []

    def start_downscaling(label, fraction):
        if not worker_counts:
            cluster.adapt(minimum=1, maximum=2, interval="10ms", wait_count=1)
        time.sleep(0.1)
        worker_counts.append(len(client.nthreads()))

    model = sapwood.HistGradientBoostingRegressor(max_iter=10)
    boundaries = [1500, 3000, 4500]
    with cluster, client:
        with report_progress_to(start_downscaling):
            model.fit(to_dask_frame(X, boundaries), to_dask_frame(values, boundaries))
        deadline = time.monotonic() + 60
        while len(client.nthreads()) > 1:
            assert time.monotonic() < deadline, "no worker was retired after the fit"
            time.sleep(0.05)
    assert worker_counts == [2] * 10
    assert_same_trees(clone(model).fit(X, values).model_, model.model_)


def test_a_rebuilt_actor_rejects_a_message_out_of_sequence():
    actor = ShardActor.__new__(ShardActor)
    actor.message_count = 0
    with pytest.raises(WorkerLostError):
        actor.run_calls(pickle.dumps((5, [MethodCall(ShardActor.sum_set_weights, (), {})])))


@pytest.mark.parametrize("actor_class_name", ["CoordinatorActor", "ShardActor"])
@pytest.mark.slow
def test_a_killed_worker_is_a_clear_error(client, table, actor_class_name):
    X, values, _, _ = table
    killed = []

    def get_pid_if_hosting_actor(dask_worker):
        class_names = [type(actor).__name__ for actor in dask_worker.state.actors.values()]
        return actor_class_name in class_names and os.getpid()

    def kill_worker_once(label, fraction):
        if not killed:
            killed.extend(filter(None, client.run(get_pid_if_hosting_actor).values()))
            os.kill(killed[0], signal.SIGKILL)

    model = sapwood.HistGradientBoostingRegressor(max_iter=30)
    boundaries = [1500, 3000, 4500]
    with report_progress_to(kill_worker_once), pytest.raises(WorkerLostError, match="was lost"):
        model.fit(to_dask_frame(X, boundaries), to_dask_frame(values, boundaries))
    assert not hasattr(model, "model_")
    client.wait_for_workers(2, timeout=60)
    model.fit(
        to_dask_frame(X, boundaries), to_dask_frame(values, boundaries)
    )  # nothing of the lost fit is in the way
    deadline = time.monotonic() + 30
    while any(client.run(lambda dask_worker: len(dask_worker.state.actors)).values()):
        assert time.monotonic() < deadline, "the workers still hold binned rows"
        time.sleep(0.05)
