"""Synthetic datasets of unusual shapes and of every size, for `matrix.py`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse


class Case(NamedTuple):
    """A training set, a test set of the same size, and the estimator's parameters."""

    name: str
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    params: dict
    sample_weight: np.ndarray | None = None
    tree_count: int = 6  # of a forest; boosting has five times as many iterations

    @property
    def is_regression(self) -> bool:
        return self.y.dtype.kind == "f"


def make_regression(row_count: int, feature_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Generate normal features, and a target that depends on the first three."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, feature_count))
    return X, X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=row_count) / 2


def make_classification(
    row_count: int, feature_count: int, class_count: int = 2
) -> tuple[np.ndarray, np.ndarray]:
    """Generate classes of equal size from the quantiles of `make_regression`'s target."""
    X, values = make_regression(row_count, feature_count)
    edges = np.quantile(values, np.arange(1, class_count) / class_count)
    return X, np.searchsorted(edges, values)


def _make_word_counts(row_count: int, word_count: int):
    rng = np.random.default_rng(2)
    words = (rng.zipf(1.2, row_count * 60) % word_count).astype(np.int32)
    rows = np.repeat(np.arange(row_count, dtype=np.int32), 60)
    counts = sparse.csr_matrix((np.ones(len(words)), (rows, words)), (row_count, word_count))
    values = counts @ rng.normal(size=word_count)
    return counts, (values > np.median(values)).astype(int)


def _make_high_cardinality(row_count: int, category_count: int):
    rng = np.random.default_rng(3)
    codes = rng.integers(category_count, size=row_count)
    x = rng.random(row_count)
    frame = pd.DataFrame({"shop": pd.Categorical(codes), "x": x})
    return frame, (codes % 3 + x * 3 > 2.5).astype(int)


def _make_case(name: str, X, y, tree_count: int = 6, **params) -> Case:
    """Use the even rows for training and the odd rows for testing."""
    return Case(
        name, X[::2].copy(), y[::2].copy(), X[1::2].copy(), y[1::2], params, tree_count=tree_count
    )


def generate_shape_cases() -> Iterator[Case]:
    """Yield one case for each difficulty. The default size is 30,000 × 10."""
    rng = np.random.default_rng(1)
    X, y = make_classification(60_000, 10)
    _, values = make_regression(60_000, 10)
    yield _make_case("5,000 columns", *make_classification(2000, 5000))
    yield _make_case("200 classes", *make_classification(20_000, 10, 200))
    yield _make_case("50,000 categories", *_make_high_cardinality(200_000, 50_000))
    yield _make_case("half missing", np.where(rng.random(X.shape) < 0.5, np.nan, X), y)
    yield _make_case("fractional weights", X, y)._replace(sample_weight=rng.random(len(y) // 2))
    yield _make_case("sorted columns", np.sort(X, axis=0), y)
    yield _make_case("all tied", np.ones_like(X), np.minimum(y, rng.random(len(y)) < 0.9))
    steps = np.arange(6000) // 2
    yield _make_case("depth 3,000", steps[:, None].astype(float), steps % 2)
    yield _make_case("stumps", X, y, max_depth=1)
    yield _make_case("sparse text", *_make_word_counts(8000, 30_000))
    yield _make_case("regression", X, values)
    yield _make_case("absolute error", X[:20_000], values[:20_000], criterion="absolute_error")
    yield _make_case("4 outputs", X, np.column_stack([values, X[:, :3] ** 2]))


def _generate_input_formats(case: Case) -> Iterator[Case]:
    names = [f"x{index}" for index in range(case.X.shape[1])]
    converters = {
        "array": lambda X: X,
        "pandas": lambda X: pd.DataFrame(X, columns=names),
        "polars": lambda X: pl.DataFrame(X, schema=names),
    }
    for input_format, convert in converters.items():
        name = f"{case.name}, {input_format}"
        yield case._replace(name=name, X=convert(case.X), X_test=convert(case.X_test))


def generate_size_cases() -> Iterator[Case]:
    """Yield a small and a medium case in each input format."""
    small_case = _make_case("100 rows", *make_classification(200, 10), tree_count=100)
    yield from _generate_input_formats(small_case)
    yield from _generate_input_formats(_make_case("30,000 rows", *make_classification(60_000, 10)))


def generate_huge_cases() -> Iterator[Case]:
    """Yield a large case with shallow trees, since deep ones would take scikit-learn an hour."""
    X, y = make_classification(10_000_000, 4)
    case = _make_case("5,000,000 rows", X, y, tree_count=2, max_depth=6)
    yield from _generate_input_formats(case)
