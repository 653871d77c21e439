"""Every split against the brute-force oracle, on seeded random tables.

SAPWOOD_SEEDS=50 tries more tables.
"""

import os

import numpy as np
import pytest
from oracle import CLASSIFICATION_CRITERIA, Oracle, find_branches, find_leaves
from scipy import sparse

from sapwood import DecisionTreeClassifier, DecisionTreeRegressor
from sapwood.base.fitted import get_predictor
from sapwood.data import equal_rows
from sapwood.engines.exact import buffers
from sapwood.engines.exact.splitter import allocation
from sapwood.engines.exact.trainer import TreeTrainer

pytestmark = pytest.mark.kernels

CRITERIA = (*CLASSIFICATION_CRITERIA, "squared_error", "poisson", "absolute_error")
CATEGORICAL_SPLITS = ["subset", "one_hot", "multiway"]
SEED_COUNT = int(os.environ.get("SAPWOOD_SEEDS", "2"))
every_criterion = pytest.mark.parametrize("criterion", CRITERIA)


@pytest.fixture(params=range(SEED_COUNT))
def rng(request):
    return np.random.default_rng(list(request.node.name.encode()))


def make_tree(criterion, **options):
    is_classifier = criterion in CLASSIFICATION_CRITERIA
    tree_class = DecisionTreeClassifier if is_classifier else DecisionTreeRegressor
    return tree_class(criterion=criterion, **options)


def add_missing_values(rng, x):
    return np.where(rng.random(len(x)) < rng.choice([0, 0, 0.05, 0.5]), np.nan, x)


def make_features(rng, size, feature_count):
    """Draw features of each kind that binning distinguishes, and a copy that must lose ties."""
    generators = (
        lambda: rng.normal(size=size),
        lambda: rng.integers(-2, 3, size),
        lambda: rng.integers(0, rng.choice([1, 2, 20, 250, 300]), size) / 10,
        lambda: np.where(rng.random(size) < 0.6, 0, rng.normal(size=size)),
        lambda: np.where(rng.random(size) < 0.99, rng.integers(0, 4, size), rng.random(size)),
        lambda: np.sort(rng.exponential(size=size)).round(2),
    )
    kinds = rng.integers(0, len(generators), feature_count)
    features = [add_missing_values(rng, generators[kind]()) for kind in kinds]
    return np.column_stack([*features, -features[0]])


def make_target(rng, criterion, X, output_count=None, class_count=None):
    def make_output():
        signal = np.sin(3 * np.nan_to_num(X, nan=0.4)) @ rng.normal(size=X.shape[1])
        signal += rng.normal(size=len(X)) * rng.choice([0.1, 3])
        if criterion in CLASSIFICATION_CRITERIA:
            quantiles = np.sort(rng.random((class_count or rng.choice([2, 2, 3, 12])) - 1))
            return np.digitize(signal, np.quantile(signal, quantiles))
        if criterion == "poisson":
            counts = rng.poisson(np.exp(np.tanh(signal)))
            counts[0] += 1  # the sum must be positive
            return counts
        return signal.round() if rng.random() < 0.5 else signal

    output_count = output_count or rng.choice([1, 1, 1, 2, 3])
    return np.column_stack([make_output() for _ in range(output_count)])


def make_weights(rng, row_count):
    integers = rng.integers(0, 4, row_count)
    integers[0] = 1
    reals = rng.exponential(size=row_count)
    return (None, None, integers, reals, np.where(integers > 0, reals, 0))[rng.integers(5)]


def draw_limits(rng):
    limits = {
        "min_samples_leaf": int(rng.integers(2, 9)),
        "min_samples_split": int(rng.integers(3, 20)),
        "min_weight_fraction_leaf": 0.04,
        "min_impurity_decrease": 0.0031,
    }
    return {name: value for name, value in limits.items() if rng.random() < 0.2}


def check_against_oracle(criterion, X, y, weights, X_sparse=None, max_exhaustive=None, **options):
    X_fit = X if X_sparse is None else X_sparse
    model = make_tree(criterion, **options).fit(X_fit, y, weights)
    Oracle(model, X, y, weights, max_exhaustive).check_tree()
    np.testing.assert_array_equal(model.apply(X_fit), find_leaves(model, X))
    return model


def assert_same_tree(actual, expected, ignored_fields=()):
    actual, expected = actual.model_.trees[0], expected.model_.trees[0]
    for name in {"nodes", "routes", "n_rows", "entries", "moments", "bounds"} - set(ignored_fields):
        np.testing.assert_array_equal(getattr(actual, name), getattr(expected, name), name)


@every_criterion
@pytest.mark.parametrize(("row_count", "max_depth"), [(9, None), (33, None), (120, 5), (400, 2)])
def test_thresholds(rng, criterion, row_count, max_depth):
    X = make_features(rng, row_count, rng.choice([1, 3, 9]) if row_count < 100 else 3)
    y = make_target(rng, criterion, X)
    weights = make_weights(rng, row_count)
    check_against_oracle(criterion, X, y, weights, max_depth=max_depth, **draw_limits(rng))


@pytest.mark.parametrize("criterion", CRITERIA[:-1])
@pytest.mark.parametrize("row_count", [32, 33, 65, 1500])
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 200}, {"max_features": 0.5}])
def test_dense_searches_give_the_tree_of_the_sorted_search(rng, criterion, row_count, options):
    X = np.column_stack([make_features(rng, row_count, 9), rng.normal(size=row_count)])
    y = make_target(rng, criterion, X)
    weights = make_weights(rng, row_count)
    X = np.pad(X, ((0, 0), (0, 90)))  # sparse enough that it is searched by sorting
    dense_tree, sparse_tree = (
        make_tree(criterion, random_state=0, **options).fit(X_fit, y, weights)
        for X_fit in (X, sparse.csr_array(X))
    )
    assert_same_tree(dense_tree, sparse_tree)


def make_hard_values(rng, y):
    """Turn a numerical target into one whose gains tie, nearly tie or span many magnitudes."""
    transforms = (
        lambda: y,
        lambda: y.round() / 10,
        lambda: y.round() + rng.normal(size=y.shape) * 1e-9,
        lambda: y * 10.0 ** rng.integers(-12, 13, y.shape),
        lambda: y.round() * 1e-150,
        lambda: y + 1e13,
    )
    return transforms[rng.integers(len(transforms))]()


@pytest.mark.parametrize("criterion", ["gini", "entropy", "misclassification", "squared_error"])
@pytest.mark.parametrize("has_categories", [False, True])
def test_small_subtrees_equal_the_general_search(rng, monkeypatch, criterion, has_categories):
    for _ in range(6):
        X = make_features(rng, 500, rng.choice([1, 6, 20]))
        options = {"random_state": 0, "max_features": rng.choice([None, 1, 0.6])}
        if has_categories:
            codes = [add_missing_values(rng, rng.integers(0, n, 500)) for n in (2, 5, 14, 400)]
            X = np.column_stack([*codes, X])
            options["categorical_features"] = [0, 1, 2, 3]
        else:
            options |= draw_limits(rng)
        is_regression = criterion == "squared_error"
        y = make_target(rng, criterion if is_regression else "gini", X, output_count=1)
        if is_regression:
            y = make_hard_values(rng, y)
        weights = (None, rng.integers(1, 4, 500), rng.integers(1, 40, 500))[rng.integers(3)]
        tree_class = DecisionTreeRegressor if is_regression else DecisionTreeClassifier
        actual = tree_class(criterion=criterion, **options).fit(X, y, weights)
        with monkeypatch.context() as patch:
            patch.setattr(buffers, "_can_use_subtrees", lambda config: False)
            expected = tree_class(criterion=criterion, **options).fit(X, y, weights)
        assert_same_tree(actual, expected)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_list_bounds_hold_for_extreme_weights_and_targets(rng, criterion):
    X = np.pad(make_features(rng, 900, 4), ((0, 0), (0, 60)))  # its sparse form is sorted instead
    y = make_target(rng, criterion, X)
    if criterion == "squared_error":
        y = make_hard_values(rng, y)
    weights = 10.0 ** rng.uniform(-rng.choice([3, 9, 14]), 0, 900)
    dense_tree, sparse_tree = (
        make_tree(criterion).fit(X_fit, y, weights) for X_fit in (X, sparse.csr_array(X))
    )
    assert_same_tree(dense_tree, sparse_tree)


@pytest.mark.parametrize("category_count", [62, 63, 64, 65])
def test_category_counts_around_one_bitset_word(rng, category_count):
    codes = np.append(np.tile(np.arange(category_count), 2), [np.nan] * 3)
    X = np.column_stack([codes, rng.normal(size=len(codes))])
    y = rng.normal(size=(len(X), 1))
    check_against_oracle("squared_error", X, y, None, categorical_features=[0])


@pytest.mark.parametrize("criterion", CRITERIA[:-1])
def test_bin_edges_from_a_subsample(rng, criterion):
    X = make_features(rng, 2200, 3)
    y = make_target(rng, criterion, X)
    check_against_oracle(criterion, X, y, make_weights(rng, 2200), max_depth=3, **draw_limits(rng))


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
@pytest.mark.parametrize("rare_value", [-5, 0.5, 1.5, 9])
def test_values_absent_from_the_binning_subsample(criterion, rare_value):
    x = np.arange(6000) // 3 % 3.0
    x[[1, 2, 4]] = rare_value, rare_value + 0.01, rare_value + 0.02
    check_against_oracle(criterion, x[:, None], np.isin(np.arange(6000), [1, 4]), None)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_more_features_than_one_histogram_batch(rng, criterion):
    X = make_features(rng, 150, 140)
    y = make_target(rng, criterion, X, class_count=40)
    check_against_oracle(criterion, X, y, None, max_depth=1)


@every_criterion
@pytest.mark.parametrize("categorical_split", CATEGORICAL_SPLITS)
@pytest.mark.parametrize(("row_count", "category_count"), [(40, 5), (150, 14), (700, 400)])
def test_categories(rng, criterion, categorical_split, row_count, category_count):
    if criterion == "absolute_error":
        row_count = min(row_count, 200)
    codes = [add_missing_values(rng, rng.integers(0, n, row_count)) for n in (3, category_count)]
    X = np.column_stack([*codes, make_features(rng, row_count, 1)])
    y = make_target(rng, criterion, X)
    weights = make_weights(rng, row_count)
    if criterion == "gain_ratio" and categorical_split == "subset":
        weights = rng.exponential(size=row_count)  # tied subsets may differ in their ratio
    if criterion not in CLASSIFICATION_CRITERIA and category_count > 10:
        y = y * rng.uniform(1, 2, y.shape)  # or rounding would order tied means
    options = {"categorical_features": [0, 1], "categorical_split": categorical_split}
    max_depth = {40: None, 150: 3}.get(row_count, 1)
    check_against_oracle(
        criterion, X, y, weights, max_depth=max_depth, **options, **draw_limits(rng)
    )


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
def test_ordering_categories_finds_the_best_of_all_subsets(rng, criterion):
    X = add_missing_values(rng, rng.integers(0, 12, 150))[:, None]
    y = make_target(rng, criterion, X, output_count=1, class_count=2)
    if criterion == "poisson":
        y += 1  # so that no prefix is forbidden for a mean of 0
    options = {"categorical_features": [0], "max_depth": 2}
    check_against_oracle(criterion, X, y, make_weights(rng, 150), max_exhaustive=13, **options)


@every_criterion
@pytest.mark.parametrize("density", [0.06, 0.5])
def test_sparse(rng, criterion, density):
    X = make_features(rng, 150, 6) * (rng.random((150, 7)) < density)
    X[np.isnan(X) & (rng.random(X.shape) > density)] = 0
    X_sparse = rng.choice([sparse.csr_array, sparse.csc_matrix, sparse.coo_array])(X)
    y = make_target(rng, criterion, X)
    weights = make_weights(rng, 150)
    check_against_oracle(criterion, X, y, weights, X_sparse, max_depth=6, **draw_limits(rng))


@every_criterion
def test_monotonic_constraints(rng, criterion):
    is_classifier = criterion in CLASSIFICATION_CRITERIA
    X = make_features(rng, 90, 2)
    y = make_target(rng, criterion, X, output_count=1, class_count=2)
    if not is_classifier:  # a mean that ties with a bound may round either way
        y = np.abs(y) + rng.random(y.shape)
    constraints = [1, -1, 0]
    weights = rng.exponential(size=90)
    model = check_against_oracle(criterion, X, y, weights, monotonic_cst=constraints, max_depth=4)
    predict = model.predict_proba if is_classifier else model.predict
    for feature, constraint in enumerate(constraints[:2]):
        increased = X + np.eye(3)[feature] * rng.exponential(size=(90, 1))
        changes = (predict(increased) - predict(X)).reshape(90, -1)[:, -1]
        assert (changes * constraint >= 0).all()


@every_criterion
@pytest.mark.parametrize("categorical_split", CATEGORICAL_SPLITS)
def test_random_splits_partition_the_rows_they_report(rng, criterion, categorical_split):
    codes = add_missing_values(rng, rng.integers(0, 6, 80))
    X = np.column_stack([codes, make_features(rng, 80, 3)])
    y = make_target(rng, criterion, X)
    weights = make_weights(rng, 80)
    options = {"categorical_features": [0], "categorical_split": categorical_split}
    model = make_tree(criterion, splitter="random", random_state=1, min_samples_leaf=2, **options)
    model.fit(X, y, weights)
    oracle = Oracle(model, X, y, weights)
    leaves = find_leaves(model, X)
    for node, end in enumerate(oracle.tree.topology.end):
        rows = np.flatnonzero((leaves >= node) & (leaves < end) & (oracle.weights > 0))
        assert len(rows) >= 2
        branches = find_branches(model, node, X[rows]) if end > node + 1 else None
        oracle.check_node(node, rows, branches)


def test_random_thresholds_are_uniform():
    X, y = np.linspace(10, 20, 50)[:, None], np.arange(50)
    stumps = (DecisionTreeRegressor(splitter="random", random_state=seed) for seed in range(200))
    thresholds = [stump.set_params(max_depth=1).fit(X, y).tree_.threshold[0] for stump in stumps]
    assert np.histogram(thresholds, 4, (10, 20))[0].min() > 30


@every_criterion
@pytest.mark.parametrize(
    "options",
    [{}, {"splitter": "random"}, {"max_features": 3}, {"max_leaf_nodes": 60}],
    ids=["best", "random", "sampled", "best-first"],
)
def test_row_order_and_threads_never_matter(rng, criterion, options):
    codes = add_missing_values(rng, rng.integers(0, 300, 7000))
    X = np.column_stack([codes, make_features(rng, 7000, 8)])
    y = make_target(rng, criterion, X)
    weights = make_weights(rng, 7000)
    order = rng.permutation(7000)
    options = {**options, "categorical_features": [0], "random_state": 3, "max_depth": 14}
    expected = make_tree(criterion, n_jobs=1, **options).fit(X, y, weights)
    actual = make_tree(criterion, n_jobs=3, **options)
    actual.fit(X[order], y[order], None if weights is None else weights[order])
    assert_same_tree(actual, expected)


@pytest.mark.parametrize("max_stack_size", [1, 2, 16])
@pytest.mark.parametrize(
    "options", [{}, {"max_leaf_nodes": 60}, {"categorical_split": "multiway"}, {"n_jobs": 4}]
)
def test_histogram_subtraction_equals_direct_histograms(rng, monkeypatch, options, max_stack_size):
    X = make_features(rng, 20_000, 6)
    X[:, 0] = rng.integers(rng.choice([4, 300]), size=len(X))
    y = make_target(rng, "gini", X, output_count=1)
    weights = make_weights(rng, len(X))
    model = make_tree("gini", categorical_features=[0], max_depth=14, **options)
    monkeypatch.setattr(allocation, "MAX_HISTOGRAM_STACK_SIZE", max_stack_size)
    actual = model.fit(X, y, weights).model_.trees[0]
    monkeypatch.setattr(allocation, "MIN_ROWS_PER_COUNT", len(X))  # disables subtraction
    expected = model.fit(X, y, weights).model_.trees[0]
    assert actual.nodes.tolist() == expected.nodes.tolist()


@pytest.mark.parametrize("criterion", CLASSIFICATION_CRITERIA)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"splitter": "random"},
        {"max_features": 2},
        {"categorical_split": "multiway", "n_jobs": 4},
    ],
)
def test_merging_equal_rows_changes_no_tree(rng, monkeypatch, criterion, options):
    distinct_rows = np.column_stack([rng.integers(0, 6, 1200), make_features(rng, 1200, 7)])
    X = distinct_rows[rng.integers(1200, size=30_000)]
    y = make_target(rng, criterion, X, output_count=1, class_count=3)
    weights = (None, rng.integers(0, 4, len(X)))[rng.integers(2)]
    options = {**options, "categorical_features": [0], "random_state": 0, "n_jobs": 4}
    merged_subsets = []
    grow_merged = TreeTrainer._grow_merged
    monkeypatch.setattr(
        TreeTrainer, "_grow_merged", lambda *args: merged_subsets.append(args) or grow_merged(*args)
    )
    actual = make_tree(criterion, **options).fit(X, y, weights)
    monkeypatch.setattr(equal_rows, "MIN_MERGED_ROWS", len(X) + 1)
    assert_same_tree(actual, make_tree(criterion, **options).fit(X, y, weights))
    assert len(merged_subsets) == 1


@every_criterion
def test_integer_weights_equal_repeated_rows(rng, criterion):
    X = np.column_stack([rng.integers(0, 5, 300), make_features(rng, 300, 4)])
    y = make_target(rng, criterion, X, class_count=2)
    counts = rng.integers(0, 4, 300)
    counts[np.unique(y, axis=0, return_index=True)[1]] += 1
    weighted = make_tree(criterion, categorical_features=[0]).fit(X, y, counts)
    repeated = make_tree(criterion, categorical_features=[0])
    repeated.fit(X.repeat(counts, 0), y.repeat(counts, 0))
    assert_same_tree(weighted, repeated, ignored_fields=["n_rows", "moments"])
    np.testing.assert_array_equal(weighted.predict(X), repeated.predict(X))


@every_criterion
def test_prediction_equals_naive_traversal(rng, criterion):
    X = np.column_stack([rng.integers(0, 70, 600), make_features(rng, 600, 4)])
    options = {"categorical_features": [0], "categorical_split": rng.choice(CATEGORICAL_SPLITS)}
    model = make_tree(criterion, max_depth=9, **options).fit(X, make_target(rng, criterion, X))
    X_test = np.where(rng.random(X.shape) < 0.1, np.nan, rng.permuted(X, axis=0))
    leaves = find_leaves(model, X_test)
    np.testing.assert_array_equal(model.apply(X_test), leaves)
    predict = model.predict_proba if criterion in CLASSIFICATION_CRITERIA else model.predict
    outputs = predict(X_test)
    outputs = np.hstack(outputs) if isinstance(outputs, list) else outputs.reshape(600, -1)
    np.testing.assert_allclose(outputs, model.model_.trees[0].values[leaves], atol=1e-14)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_prediction_equals_naive_traversal_among_thousands_of_categories(rng, splitter):
    X = np.column_stack([rng.integers(0, 9000, 5000), rng.random(5000)])
    model = make_tree("gini", categorical_features=[0], splitter=splitter, random_state=0)
    model.fit(X, rng.integers(0, 4, 5000))
    X_test = np.where(rng.random(X.shape) < 0.1, np.nan, rng.permuted(X, axis=0))
    assert len(get_predictor(model).packed.slots) > 100  # some of the category sets are hashed
    for rows in (X, X_test):
        np.testing.assert_array_equal(model.apply(rows), find_leaves(model, rows))
