"""Ctrl-C, errors on other threads, and threads that outlive the main thread."""

import os
import subprocess
import sys
import threading

import pytest

from sapwood.utils.threads import call_interruptibly, map_threads

# Each of the 10,000 categories takes a pass over all rows, so the root alone takes many minutes.
INTERRUPTED_FIT = """
import signal, threading
import numpy as np
import sapwood

rng = np.random.default_rng(0)
X, y = rng.integers(10_000, size=(300_000, 2)), rng.normal(size=300_000)
model = sapwood.{estimator}(
    criterion="absolute_error", categorical_features=[0, 1], categorical_split="one_hot", n_jobs=2
)
model.fit(X[:20], y[:20])
threading.Timer(1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
try:
    model.fit(X, y)
except KeyboardInterrupt:
    print("interrupted")
"""
LATE_THREAD = """
import threading
import numpy as np
import sapwood

def fit_after_main_thread():
    threading.main_thread().join()
    X = np.random.default_rng(0).normal(size=(40_000, 4))
    y = X[:, 0] > 0
    for model in (
        sapwood.DecisionTreeClassifier(n_jobs=2),
        sapwood.RandomForestClassifier(4, n_jobs=2),
        sapwood.HistGradientBoostingClassifier(max_iter=5, n_jobs=2),
    ):
        print(model.fit(X, y).score(X, y) > 0.99)

threading.Thread(target=fit_after_main_thread).start()
"""


def run_program(source):
    process = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=240, check=False
    )
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout.split()


@pytest.mark.skipif(os.name == "nt", reason="needs signal.pthread_kill")
@pytest.mark.parametrize("estimator", ["DecisionTreeRegressor", "RandomForestRegressor"])
@pytest.mark.slow
def test_ctrl_c_stops_a_fit_within_a_large_node(estimator):
    assert run_program(INTERRUPTED_FIT.format(estimator=estimator)) == ["interrupted"]


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_thread_fits_and_predicts():
    assert run_program(LATE_THREAD) == ["True"] * 3


def test_an_error_cancels_the_long_calls_of_other_threads():
    started, cancelled = threading.Event(), threading.Event()

    def wait_until_cancelled():
        started.set()
        cancelled.wait(60)

    def run_task(index):
        if index == 0:
            return call_interruptibly(wait_until_cancelled, cancelled.set)
        started.wait(60)
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        map_threads(run_task, range(2), 2)
    assert cancelled.is_set()
