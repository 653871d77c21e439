"""`make_criterion`, and the named criteria that share its route."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import CLASS_TERMS, Oracle
from sklearn.base import clone
from sklearn.datasets import load_wine

import sapwood
from sapwood import DecisionTreeClassifier, make_criterion
from sapwood.cli import run
from sapwood.criteria.concave import UNBOUNDED_FACTOR
from sapwood.criteria.registry import get_criterion

NAMED_CRITERIA = ("tsallis", "misclassification", "kearns_mansour")
# The same terms as `oracle.CLASS_TERMS`, as a user would write them.
USER_TERMS = {
    "sine": lambda p: math.sin(math.pi * p),
    "kinked": lambda p: min(3 * p, 0.6 + 0.2 * p, 2 - 2 * p),
    "steep": lambda p: 0 if p == 0 else p**0.2 - p,
}
EXPONENT = 2.0
X_WINE, Y_WINE = load_wine(return_X_y=True)


@pytest.fixture(scope="module")
def criteria():
    custom = {name: make_criterion(name, term) for name, term in USER_TERMS.items()}
    return custom | {name: name for name in NAMED_CRITERIA}


def make_table(seed, row_count, class_count):
    rng = np.random.default_rng(seed)
    X = np.column_stack(
        [rng.normal(size=row_count), rng.integers(5, size=row_count), rng.random(row_count)]
    )
    signal = np.sin(3 * X) @ rng.normal(size=3) + rng.normal(size=row_count) * rng.choice([0.1, 2])
    y = np.digitize(signal, np.quantile(signal, np.sort(rng.random(class_count - 1))))
    X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
    return X, y, (None, rng.exponential(size=row_count))[rng.integers(2)]


def get_nodes(estimator):
    return np.concatenate([tree.nodes for tree in estimator.model_.trees])


def compute_root_impurity(criterion):
    return DecisionTreeClassifier(criterion=criterion).fit([[0], [1]], [0, 1]).tree_.impurity[0]


@pytest.mark.parametrize("name", CLASS_TERMS)
@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    row_count=st.sampled_from([12, 60, 150, 600]),
    class_count=st.sampled_from([2, 2, 3, 7]),
    categorical_features=st.sampled_from([[], [1]]),
)
def test_trees_equal_the_oracle(criteria, name, seed, row_count, class_count, categorical_features):
    X, y, weights = make_table(seed, row_count, class_count)
    model = DecisionTreeClassifier(
        criterion=criteria[name],
        max_depth=3,
        categorical_features=categorical_features,
        categorical_penalty=0,
    )
    Oracle(model.fit(X, y, weights), X, y, weights).check_tree()


@pytest.mark.parametrize("name", CLASS_TERMS)
def test_bound_factors_exceed_every_ratio_of_gains(criteria, name):
    compiled = get_criterion(criteria[name]).compile_kernel()
    term = CLASS_TERMS[name]
    rng = np.random.default_rng(0)
    tails = 10.0 ** rng.uniform(-6, 0, 600)
    node_fractions = np.concatenate([tails, 1 - tails, rng.random(1500), [0.6 / 2.8, 0.5]])
    factors = np.array([compiled.compute_bound_factor(q, 1.0) for q in node_fractions])
    # Each child lies at a random distance, which may be tiny, on one side of its node.
    shares = np.minimum(10.0 ** rng.uniform(-4, 0.5, (2, 100, len(factors))), 1)
    below, above = shares[0] * node_fractions, shares[1] * (1 - node_fractions)
    child_terms = above * term(node_fractions - below) + below * term(node_fractions + above)
    gains = term(node_fractions) - child_terms / (below + above)
    assert (gains <= factors * below * above + compiled.tie_tolerance).all()
    assert np.mean(factors[1200:] == UNBOUNDED_FACTOR) < 0.1


def test_a_custom_gini_gives_the_built_in_trees_and_a_tight_bound():
    criterion = make_criterion("gini", lambda p: p * (1 - p))
    assert criterion == "custom_gini"
    assert criterion.term.compiled.compute_bound_factor(0.03, 1.0) == pytest.approx(1, abs=0.002)
    X, y, _ = make_table(1, 5000, 4)
    for model in (
        DecisionTreeClassifier(),
        DecisionTreeClassifier(prune="cv"),
        DecisionTreeClassifier(ccp_alpha=0.002),
        sapwood.RandomForestClassifier(3, random_state=0),
    ):
        actual = clone(model).set_params(criterion=criterion).fit(X, y)
        np.testing.assert_array_equal(get_nodes(actual), get_nodes(model.fit(X, y)))
        np.testing.assert_allclose(actual.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize(
    ("class_term", "message"),
    [
        (lambda p: p * p, r"must be concave, but class_term\(0\.\d+\) is"),
        (lambda p: p * (1 - p) - 0.01 * (p == 0.25), r"concave, but class_term\(0.25\) is 0.1775"),
        (lambda p: -p * math.log(p), r"class_term\(0.0\) raised ValueError.*Return its limit"),
        (lambda p: -p * np.log(p), r"must be finite.*class_term\(0.0\) is nan"),
        (lambda p: "high", r"class_term\(0.0\) is high"),
        (lambda p: 2 * p + 1, "straight line"),
        (lambda p: p * (1 - p) * len(USER_TERMS), "cannot be compiled"),
        (3, "must be a function of one probability; got 3"),
    ],
)
def test_invalid_terms_are_rejected(class_term, message):
    with pytest.raises(ValueError, match=message):
        make_criterion("invalid", class_term)


def test_invalid_names_and_tasks_are_rejected(criteria):
    with pytest.raises(ValueError, match=r"name must be .*; got '<b>'"):
        make_criterion("<b>", lambda p: p * (1 - p))
    with pytest.raises(ValueError, match="'criterion' parameter"):
        sapwood.DecisionTreeRegressor(criterion=criteria["sine"]).fit(X_WINE, Y_WINE)


def raise_to_exponent(p):
    return p**EXPONENT


def test_globals_closures_and_helpers_are_read_when_a_criterion_is_made(monkeypatch):
    scale = 1.0

    def compute_term(p):
        return scale * (p - raise_to_exponent(p))

    first = make_criterion("power", compute_term)
    monkeypatch.setitem(globals(), "EXPONENT", 3.0)
    scale = 10.0
    second = make_criterion("power", compute_term)
    restored = pickle.loads(pickle.dumps(first))
    assert [*map(compute_root_impurity, (first, second, restored))] == [0.5, 7.5, 0.5]


OTHER_PROCESS = """
import pickle, sys
import numpy as np, pytest, sapwood
from sklearn.datasets import load_wine
X, y = load_wine(return_X_y=True)
loaded = sapwood.load(sys.argv[1])
with pytest.raises(ValueError, match="'sine' was saved without its function"):
    loaded.fit(X, y)
results = [loaded.predict(X), loaded.feature_importances_]
model, compiled = pickle.load(sys.stdin.buffer)
results += [model.fit(X, y).model_.trees[0].nodes, compiled.compute_divergence(1., 1., .5, 1.)]
pickle.dump(results, sys.stdout.buffer)
"""


@pytest.mark.slow
def test_another_process_loads_without_the_function_and_fits_with_a_pickle(criteria, tmp_path):
    model = DecisionTreeClassifier(criterion=criteria["sine"]).fit(X_WINE, Y_WINE)
    path = tmp_path / "model.sapwood"
    sapwood.save(model, path)
    assert b"lambda" not in path.read_bytes()
    assert clone(sapwood.load(path)).fit(X_WINE, Y_WINE).score(X_WINE, Y_WINE) == 1

    message = pickle.dumps((clone(model), get_criterion(model.criterion).compile_kernel()))
    command = [sys.executable, "-c", OTHER_PROCESS, path]
    output = subprocess.run(command, input=message, stdout=subprocess.PIPE, check=True).stdout
    predictions, importances, nodes, divergence = pickle.loads(output)
    np.testing.assert_array_equal(predictions, model.predict(X_WINE))
    np.testing.assert_allclose(importances, model.feature_importances_, atol=1e-4)
    np.testing.assert_array_equal(nodes, get_nodes(model))
    assert divergence == pytest.approx(1)


def test_explanations_comparisons_and_curves(criteria):
    sine = criteria["sine"]
    model = DecisionTreeClassifier(criterion=sine, max_depth=2).fit(X_WINE, Y_WINE)
    root = sapwood.explain_splits(model, X_WINE, Y_WINE).node(0)
    expected = np.sin(np.pi * np.bincount(Y_WINE) / len(Y_WINE)).sum()
    assert f"sine {expected:.4f}" in str(root)
    assert "has the highest sine gain" in str(root)

    names = ["gini", sine, "tsallis"]
    comparison = sapwood.compare_criteria(X_WINE, Y_WINE, criteria=names, repeats=1)
    assert comparison.models["sine"].criterion is sine
    assert "sine" in str(comparison)

    line = sapwood.plot_impurity(criteria=[sine]).axes[0].lines[-1]
    assert (line.get_label(), line.get_ydata().max()) == ("sine", pytest.approx(2))


def test_named_criteria_on_the_command_line(tmp_path, capsys):
    path = str(tmp_path / "model.sapwood")
    options = ["--target", "species", "--criterion", "kearns-mansour", "--no-cv", "-o", path]
    assert run(["fit", "examples/penguins.csv", *options]) == 0
    assert sapwood.load(path).criterion == "kearns_mansour"
    capsys.readouterr()
    assert run(["study", "--rows", "50", "--tables", "2", "--criterion", "tsallis"]) == 0
    assert "tsallis" in capsys.readouterr().out
