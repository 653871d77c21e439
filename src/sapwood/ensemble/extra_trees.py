"""Extremely randomized trees (Geurts, Ernst and Wehenkel 2006)."""

from sapwood.data.class_weights import ClassWeight
from sapwood.data.costs import Costs
from sapwood.data.training import MonotonicConstraints
from sapwood.ensemble.base_forest import ForestClassifier, ForestRegressor
from sapwood.ensemble.oob_scores import OobScore
from sapwood.utils.typing import (
    FeatureSelection,
    RandomStateLike,
)


class ExtraTreesClassifier(ForestClassifier):
    """A forest of extremely randomized classification trees.

    Each node draws one random split for each candidate feature and takes the best of those. The
    trees' class probabilities are averaged. Text, categorical and missing values need no encoding.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        The measure of split quality. "log_loss" is the same as "entropy". "gain_ratio" compares the
        features whose information gain is at least average by their gain ratio.
    max_depth : int, default=None
        The maximum number of splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split. A float is a fraction of the training
        rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in each child of a split. A float is a fraction of the training
        rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum weight of each child of a split, as a fraction of the total sample weight.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        The number of features drawn at random for each node: a count, a fraction, or the square
        root or base-2 logarithm of the number of features. None uses all of them.
    max_leaf_nodes : int, default=None
        The maximum number of leaves. If it is set, the node with the largest impurity decrease is
        split first.
    min_impurity_decrease : float, default=0.0
        A node is split only if its impurity decrease, times its fraction of the total weight, is at
        least this value.
    bootstrap : bool, default=False
        Whether each tree is grown on rows drawn with replacement, in proportion to their weights.
        If False, every tree gets all rows.
    oob_score : bool or callable, default=False
        Whether to score each training row with the trees that did not draw it; requires
        `bootstrap=True`. True uses accuracy. A callable is `metric(y_true, y_pred)`, with classes
        as indices into `classes_`.
    n_jobs : int, default=None
        The number of threads. None uses the cores available to the process, and -1 all of them. The
        fitted model does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the rows and features that each tree draws, and the breaking of ties between splits.
    verbose : int, default=0
        If non-zero, `fit` prints the number of trees and threads to standard error.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and adds more, up to `n_estimators`.
    class_weight : dict, list of dict, "balanced" or "balanced_subsample", default=None
        Weights by class, which multiply `sample_weight`; a list has one dict for each output.
        "balanced" gives the classes equal total weights, and "balanced_subsample" does so within
        each tree's bootstrap sample.
    ccp_alpha : float, default=0.0
        The complexity parameter of minimal cost-complexity pruning: the penalty for each leaf, in
        units of impurity. 0 prunes nothing.
    max_samples : int or float, default=None
        The number of draws for each tree; requires `bootstrap=True`. A float is a fraction of the
        total weight. None is the number of rows of non-zero weight.
    monotonic_cst : array-like of int of shape (n_features,) or dict, default=None
        For each feature, 1 if the probability of the second class may only increase with it, -1 if
        it may only decrease, and 0 for no constraint. A dict is keyed by feature name. Requires two
        classes and one output.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The names, indices or boolean mask of numeric features to treat as categorical. Text,
        boolean and categorical columns need not be listed.
    categorical_split : {"subset", "multiway", "one_hot"}, default="subset"
        How a categorical feature is split: into two subsets, into one branch for each category, or
        into one category and the rest.
    categorical_penalty : float, default=1.0
        Scales the penalty for chance gain on a feature that has more than 8 categories at a node. 0
        disables the penalty.
    costs : dict, default=None
        Misclassification costs. `{"bad": 5}` makes every error on a true "bad" cost 5, and `{"bad":
        {"good": 5}}` only predicting "good" for it. Other errors cost 1. Costs affect growth,
        pruning and `predict`; probabilities remain class frequencies.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or list of ndarray
        The sorted class labels; a list of them for several outputs.
    n_classes_ : int or ndarray of shape (n_outputs,)
        The number of classes of each output.
    model_ : Model
        The trees and the schema of the features, as plain arrays.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names. Set only if X had column names.
    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which features are unordered categories; None if there are none.
    n_outputs_ : int
        The number of columns of y.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's fraction of the impurity decrease, averaged over the trees.
    estimator_ : estimator
        An unfitted tree with the members' parameters.
    estimators_ : list of estimators
        The fitted trees. Assigning to the list or mutating it changes the ensemble.
    seeds_ : ndarray of shape (n_trees,)
        The seed of each tree.
    estimators_samples_ : list of ndarray
        The indices of the training rows that each tree drew, with repeats.
    bootstrap_ : Bootstrap or None
        What is needed to repeat each tree's draws; None with `bootstrap=False`.
    n_training_rows_ : int
        The number of rows in the last fit.
    is_foreign_ : ndarray of shape (n_trees,)
        Which trees were grown on other rows than those of the last fit. Out-of-bag estimates leave
        them out.
    oob_score_ : float
        The out-of-bag score. Set only with `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag probabilities, with a third axis for several outputs; NaN for a row that
        every tree drew. Set only with `oob_score`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sapwood import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = ExtraTreesClassifier(20, random_state=0).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: MonotonicConstraints | None = None,
        categorical_features: FeatureSelection | None = "from_dtype",
        categorical_split: str = "subset",
        categorical_penalty: float = 1.0,
        costs: Costs | None = None,
    ) -> None:
        self._store_params(locals())


class ExtraTreesRegressor(ForestRegressor):
    """A forest of extremely randomized regression trees.

    Each node draws one random split for each candidate feature and takes the best of those. The
    trees' predictions are averaged. Text, categorical and missing values need no encoding.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss that splits reduce. Leaves predict the median under "absolute_error", and otherwise
        the mean. "poisson" requires y >= 0. "friedman_mse" is an alias of "squared_error".
    max_depth : int, default=None
        The maximum number of splits between the root and a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        The minimum number of rows in a node that is split. A float is a fraction of the training
        rows.
    min_samples_leaf : int or float, default=1
        The minimum number of rows in each child of a split. A float is a fraction of the training
        rows.
    min_weight_fraction_leaf : float, default=0.0
        The minimum weight of each child of a split, as a fraction of the total sample weight.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        The number of features drawn at random for each node: a count, a fraction, or the square
        root or base-2 logarithm of the number of features. None uses all of them.
    max_leaf_nodes : int, default=None
        The maximum number of leaves. If it is set, the node with the largest impurity decrease is
        split first.
    min_impurity_decrease : float, default=0.0
        A node is split only if its impurity decrease, times its fraction of the total weight, is at
        least this value.
    bootstrap : bool, default=False
        Whether each tree is grown on rows drawn with replacement, in proportion to their weights.
        If False, every tree gets all rows.
    oob_score : bool or callable, default=False
        Whether to score each training row with the trees that did not draw it; requires
        `bootstrap=True`. True uses R². A callable is `metric(y_true, y_pred)`.
    n_jobs : int, default=None
        The number of threads. None uses the cores available to the process, and -1 all of them. The
        fitted model does not depend on it.
    random_state : int, RandomState instance or None, default=None
        Seeds the rows and features that each tree draws, and the breaking of ties between splits.
    verbose : int, default=0
        If non-zero, `fit` prints the number of trees and threads to standard error.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and adds more, up to `n_estimators`.
    ccp_alpha : float, default=0.0
        The complexity parameter of minimal cost-complexity pruning: the penalty for each leaf, in
        units of impurity. 0 prunes nothing.
    max_samples : int or float, default=None
        The number of draws for each tree; requires `bootstrap=True`. A float is a fraction of the
        total weight. None is the number of rows of non-zero weight.
    monotonic_cst : array-like of int of shape (n_features,) or dict, default=None
        For each feature, 1 if the prediction may only increase with it, -1 if it may only decrease,
        and 0 for no constraint. A dict is keyed by feature name. Requires one output.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The names, indices or boolean mask of numeric features to treat as categorical. Text,
        boolean and categorical columns need not be listed.
    categorical_split : {"subset", "multiway", "one_hot"}, default="subset"
        How a categorical feature is split: into two subsets, into one branch for each category, or
        into one category and the rest.
    categorical_penalty : float, default=1.0
        Scales the penalty for chance gain on a feature that has more than 8 categories at a node. 0
        disables the penalty.

    Attributes
    ----------
    model_ : Model
        The trees and the schema of the features, as plain arrays.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The feature names. Set only if X had column names.
    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which features are unordered categories; None if there are none.
    n_outputs_ : int
        The number of columns of y.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's fraction of the impurity decrease, averaged over the trees.
    estimator_ : estimator
        An unfitted tree with the members' parameters.
    estimators_ : list of estimators
        The fitted trees. Assigning to the list or mutating it changes the ensemble.
    seeds_ : ndarray of shape (n_trees,)
        The seed of each tree.
    estimators_samples_ : list of ndarray
        The indices of the training rows that each tree drew, with repeats.
    bootstrap_ : Bootstrap or None
        What is needed to repeat each tree's draws; None with `bootstrap=False`.
    n_training_rows_ : int
        The number of rows in the last fit.
    is_foreign_ : ndarray of shape (n_trees,)
        Which trees were grown on other rows than those of the last fit. Out-of-bag estimates leave
        them out.
    oob_score_ : float
        The out-of-bag score. Set only with `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The out-of-bag predictions; NaN for a row that every tree drew. Set only with `oob_score`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sapwood import ExtraTreesRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ExtraTreesRegressor(20, min_samples_leaf=5, random_state=0).fit(X, y)
    >>> model.score(X, y) > 0.6
    True
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: str | float | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: OobScore = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: MonotonicConstraints | None = None,
        categorical_features: FeatureSelection | None = "from_dtype",
        categorical_split: str = "subset",
        categorical_penalty: float = 1.0,
    ) -> None:
        self._store_params(locals())
