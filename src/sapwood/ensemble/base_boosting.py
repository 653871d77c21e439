"""The base class of the histogram gradient boosting estimators."""

import copy
import math
import sys
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from sapwood.base.estimator import draw_seed
from sapwood.base.histogram_input import (
    ChunkReader,
    Dataset,
    HistogramInput,
    TargetStatistics,
    read_histogram_input,
)
from sapwood.base.parameters import resolve_limit, resolve_monotonic_constraints
from sapwood.criteria.losses import HUBER, Loss
from sapwood.data.histogram_edges import MIN_CATEGORY_ROWS
from sapwood.data.offsets import OffsetLike, choose_offset_name, drop_column, read_offset_column
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.data.training import MonotonicConstraints
from sapwood.distributed.partitions import is_collection
from sapwood.engines.histogram.config import MAX_LEAVES, HistogramConfig, check_row_count
from sapwood.engines.params import GrowthParams
from sapwood.ensemble.base_ensemble import generate_tree_seeds
from sapwood.ensemble.booster import Booster, open_booster
from sapwood.ensemble.boosting_params import (
    SAVED_CUSTOM_LOSS,
    InteractionConstraints,
    Scoring,
    compute_max_step,
    resolve_interaction_sets,
    resolve_max_path_features,
)
from sapwood.ensemble.boosting_prediction import BoostingPredictor
from sapwood.ensemble.custom_loss import LossFunction
from sapwood.ensemble.early_stopping import (
    CachedPredictions,
    ScoreFunction,
    create_score_function,
    format_scores,
    should_stop,
)
from sapwood.model.model import Link, Model
from sapwood.utils.progress import Progress
from sapwood.utils.typing import (
    FeatureSelection,
    MatrixLike,
    RandomStateLike,
    TargetLike,
    WeightLike,
)

MIN_HESSIAN = 1e-3  # of a classifier's leaf, in units of the lowest sample weight
CATEGORY_SMOOTHING = 10.0
AUTO_EARLY_STOPPING_ROWS = 10_000  # `early_stopping="auto"` is on for more rows than this


class BaseHistGradientBoosting(BoostingPredictor):
    """The fitting loop. Subclasses choose the loss."""

    loss: str | LossFunction
    learning_rate: float
    max_iter: int
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float
    max_features: float
    max_bins: int
    categorical_features: FeatureSelection | None
    monotonic_cst: MonotonicConstraints | None
    interaction_cst: InteractionConstraints | None
    warm_start: bool
    early_stopping: str | bool
    scoring: Scoring | None
    validation_fraction: float | None
    n_iter_no_change: int
    tol: float | str
    verbose: int
    random_state: RandomStateLike
    subsample: float
    seed_: int
    n_iter_: int
    gains_: np.ndarray
    split_gains_: np.ndarray
    train_score_: np.ndarray
    validation_score_: np.ndarray

    def _choose_loss(self, statistics: TargetStatistics) -> tuple[Loss, Link]:
        """Return the loss and its inverse link, after checking that they suit the target."""
        raise NotImplementedError

    def _create_growth_params(self, schema: Schema, loss: Loss) -> GrowthParams:
        monotonic_constraints = resolve_monotonic_constraints(self.monotonic_cst, schema)
        return GrowthParams(
            monotonic_constraints=monotonic_constraints,
            is_monotonic=bool(monotonic_constraints.any()),
            interaction_sets=resolve_interaction_sets(self.interaction_cst, schema),
            max_path_features=resolve_max_path_features(self.interaction_cst, len(schema)),
            max_leaf_nodes=resolve_limit(self.max_leaf_nodes, MAX_LEAVES),
            max_depth=resolve_limit(self.max_depth),
            min_samples_leaf=resolve_limit(self.min_samples_leaf),
            min_weight_leaf=MIN_HESSIAN if is_classifier(self) else 0.0,
            max_features=math.ceil(self.max_features * len(schema)),
            l2_regularization=float(self.l2_regularization),
            category_smoothing=CATEGORY_SMOOTHING,
            min_category_rows=MIN_CATEGORY_ROWS,
            categorical_penalty=1.0,
            max_step=compute_max_step(loss, float(self.learning_rate)),
        )

    def _check_loss_function(self, X: MatrixLike) -> LossFunction | None:
        if self.loss == SAVED_CUSTOM_LOSS:
            raise ValueError(
                f"loss={self.loss!r} stands for a function that a model file cannot hold. To fit "
                "again, pass it to set_params(loss=...)."
            )
        if isinstance(self.loss, str):
            return None
        if is_collection(X):
            raise ValueError("A callable loss needs X in memory; on Dask, use a built-in loss.")
        return self.loss

    def _check_validation_set(self, validation_set: Dataset, offset: Any) -> Dataset | None:
        X_val, y_val, _, offset_val = validation_set
        if offset_val is not None and (X_val is None or offset is None):
            raise ValueError("offset_val is provided, so X_val and offset must be too.")
        if X_val is None:
            if y_val is not None:
                raise ValueError("y_val is provided, but X_val was not provided.")
            return None
        if y_val is None:
            raise ValueError("X_val is provided, but y_val was not provided.")
        if self.early_stopping is False:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False."
            )
        if offset_val is None and offset is not None:
            if not isinstance(offset, str):
                raise ValueError("offset and X_val are provided, so offset_val must be too.")
            offset_val = offset
        if isinstance(offset_val, str):
            offset_val = read_offset_column(X_val, offset_val, "offset_val")
        return validation_set._replace(offset=offset_val)

    def _read_input(
        self, training_set: Dataset, validation_set: Dataset | None, warm_model: Model | None
    ) -> HistogramInput:
        check_row_count(*training_set, *(validation_set or ()))
        reader = ChunkReader(
            is_classifier=is_classifier(self),
            categorical_features=self.categorical_features,
            monotonic_cst=self.monotonic_cst,
            class_weight=getattr(self, "class_weight", None),
            allows_infinity=True,
        )
        if warm_model is not None:
            classes = warm_model.classes[0] if warm_model.classes else None
            reader = replace(reader, schema=warm_model.schema, classes=classes)
        return read_histogram_input(reader, training_set, validation_set, self.n_jobs)

    def _create_initial_model(
        self, empty_model: Model, link: Link, offset: Any, warm_model: Model | None
    ) -> Model:
        offset_name = offset
        if offset is not None and not isinstance(offset, str):
            offset_name = choose_offset_name(empty_model.schema.names)
        if offset is not None and link == "softmax":
            class_count = len(empty_model.classes[0])
            raise ValueError(f"offset requires two classes, but y has {class_count}.")
        if warm_model is None:
            return replace(empty_model, kind=self._model_kind, link=link, offset_name=offset_name)
        if (offset is None) != (warm_model.offset_name is None):
            raise ValueError("warm_start requires offset if, and only if, the first fit had one.")
        if warm_model.link != link:
            raise ValueError(
                f"warm_start cannot continue with loss={self.loss!r} a model that was fitted "
                "with another loss."
            )
        # A loaded model lacks the categories of the features that it never split.
        return replace(warm_model, schema=empty_model.schema)

    def fit(
        self,
        X: MatrixLike,
        y: TargetLike,
        sample_weight: WeightLike | None = None,
        *,
        offset: OffsetLike | None = None,
        X_val: MatrixLike | None = None,
        y_val: TargetLike | None = None,
        sample_weight_val: WeightLike | None = None,
        offset_val: OffsetLike | None = None,
    ) -> Self:
        """Add trees for `max_iter` iterations, or until early stopping ends the fit.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Text, categorical and missing values need no encoding. A Dask
            collection stays on its workers.
        y : array-like of shape (n_samples,)
            The classes or the target values.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A row of weight 0 is ignored.
        offset : array-like of shape (n_samples,), float or str, default=None
            A known term of each row's raw prediction, such as the logarithm of its exposure. A
            string names a column of X, which is then no feature. Predictions need the offset too.
        X_val : array-like, sparse matrix or data frame of shape (n_val, n_features), default=None
            A validation set for early stopping, in place of `validation_fraction`.
        y_val : array-like of shape (n_val,), default=None
            The targets of `X_val`.
        sample_weight_val : array-like of shape (n_val,), default=None
            The weights of `X_val`.
        offset_val : array-like of shape (n_val,), float or str, default=None
            The offset of `X_val`. Required with `offset`, unless that is a column name.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._check_params()
        is_warm_start = self.warm_start and self.__sklearn_is_fitted__()
        warm_model = self.model_ if is_warm_start else None
        first_iteration = self.n_iter_ if is_warm_start else 0
        seed = self.seed_ if is_warm_start else draw_seed(self.random_state)
        if self.max_iter < first_iteration:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to "
                f"n_iter_={first_iteration} when warm_start==True"
            )
        loss_function = self._check_loss_function(X)
        if offset is None and isinstance(X, Table) and X.offset is not None:
            offset = X.offset.name
        validation_set = self._check_validation_set(
            Dataset(cast("MatrixLike", X_val), y_val, sample_weight_val, offset_val), offset
        )
        training_set = Dataset(X, y, sample_weight, offset)
        if isinstance(offset, str):
            offset_values = read_offset_column(X, offset)
            training_set = Dataset(drop_column(X, offset), y, sample_weight, offset_values)
        source, empty_model, statistics = self._read_input(training_set, validation_set, warm_model)
        loss, link = self._choose_loss(statistics)
        model = self._create_initial_model(empty_model, link, offset, warm_model)

        do_early_stopping = bool(self.early_stopping)
        if self.early_stopping == "auto":
            do_early_stopping = statistics.row_count > AUTO_EARLY_STOPPING_ROWS or X_val is not None
        holds_out_rows = do_early_stopping and X_val is None
        has_scorer = do_early_stopping and self.scoring != "loss"
        config = HistogramConfig(
            loss,
            self._create_growth_params(model.schema, loss),
            len(statistics.class_counts),
            max_bins=int(self.max_bins),
            seed=seed,
            subsample=float(self.subsample),
            validation_fraction=float(self.validation_fraction or 0) if holds_out_rows else 0.0,
            has_validation_table=X_val is not None,
            reorders_rows=loss_function is None and not has_scorer,
        )
        with open_booster(
            source, config, float(self.learning_rate), model, loss_function, statistics.row_count
        ) as booster:
            compute_scores = None
            if do_early_stopping:
                compute_scores = self._create_score_function(
                    booster, X, X_val, statistics.row_count
                )
            seeds = generate_tree_seeds(seed, self.max_iter)[first_iteration:]
            history = self._run_iterations(booster, seeds, compute_scores, is_warm_start)
            model = booster.build_model()

        self._set_boosted_state(
            model,
            seed_=seed,
            gains_=booster.compute_feature_gains() + (self.gains_ if is_warm_start else 0.0),
            n_trees_per_iteration_=len(model.baseline),
            do_early_stopping_=do_early_stopping,
            train_score_=np.array([scores[0] for scores in history]),
            validation_score_=np.array([scores[1] for scores in history if len(scores) > 1]),
        )
        self._record_split_gains(booster.list_split_gains(), is_warm_start)
        self.__dict__.pop("delta_", None)
        if loss.kind == HUBER:
            self.delta_ = booster.trainer.config.loss.delta
        return self

    def _record_split_gains(self, new_gains: np.ndarray, is_warm_start: bool) -> None:
        if not is_warm_start:
            self.split_gains_ = new_gains
        elif hasattr(self, "split_gains_"):
            self.split_gains_ = np.append(self.split_gains_, new_gains)

    def _set_boosted_state(self, model: Model, **fitted_attributes: Any) -> None:
        n_iter = len(model.trees) // len(model.baseline)
        self._set_fitted_state(model, n_outputs_=1, n_iter_=n_iter, **fitted_attributes)

    def _create_score_function(
        self, booster: Booster, X: MatrixLike, X_val: MatrixLike | None, row_count: int
    ) -> ScoreFunction:
        if self.scoring == "loss":
            return lambda: -booster.compute_mean_losses()
        scorer = check_scoring(self, self.scoring)
        return create_score_function(scorer, self._create_snapshot, booster, X, X_val, row_count)

    def _create_snapshot(self, model: Model, cached_predictions: CachedPredictions) -> Self:
        """Return a copy that is fitted to the trees so far, for a scorer."""
        snapshot = copy.copy(self)
        snapshot._set_boosted_state(model)
        snapshot._cached_predictions = cached_predictions
        return snapshot

    def _run_iterations(
        self,
        booster: Booster,
        seeds: np.ndarray,
        compute_scores: ScoreFunction | None,
        is_warm_start: bool,
    ) -> list[np.ndarray]:
        """Run an iteration for each seed or until early stopping. Return the score history."""
        history: list[np.ndarray] = []
        if compute_scores is not None:
            initial_scores = compute_scores()
            if is_warm_start:
                old_scores = (self.train_score_, self.validation_score_)[: len(initial_scores)]
                history = [np.array(scores) for scores in zip(*old_scores, strict=False)]
            if not history:
                history = [initial_scores]
            elif booster.custom_loss is not None and self.scoring == "loss":
                # A custom loss is known only up to a constant, so it continues the old scores.
                booster.custom_loss.loss_sums[: len(history[-1])] = (
                    -history[-1] * booster.trainer.set_weights[: len(history[-1])]
                )
        with Progress("Boosting", len(seeds)) as progress:
            for iteration, seed in enumerate(seeds.tolist(), 1):
                booster.add_iteration(seed)
                progress.advance()
                if compute_scores is not None:
                    history.append(compute_scores())
                if self.verbose:
                    scores = format_scores(history, self.scoring)
                    print(f"Iteration {iteration}/{len(seeds)}{scores}", file=sys.stderr)
                if should_stop(history, self.n_iter_no_change, self.tol):
                    break
        return history

    def get_metadata_routing(self) -> Any:
        """Return the metadata requests, in which `fit` asks for the validation set by default.

        Returns
        -------
        routing : MetadataRequest
            With routing enabled, pipelines and searches pass `X_val`, `y_val`,
            `sample_weight_val` and `offset_val` to `fit` without a call to `set_fit_request`.
        """
        requests = super().get_metadata_routing()
        requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val", "offset_val")
        return requests

    @property
    def best_iteration_(self) -> int:
        """The number of iterations with the best score; `n_iter_` without early stopping."""
        self._get_fitted_model()
        scores = self.validation_score_ if len(self.validation_score_) else self.train_score_
        # After a warm start, the scores may cover only the last iterations.
        scores = scores[-self.n_iter_ :]
        if not len(scores):
            return self.n_iter_
        return self.n_iter_ - (len(scores) - 1 - int(np.nan_to_num(scores, nan=-np.inf).argmax()))

    def truncate(self, n_iter: int | None = None) -> Self:
        """Return a copy of the model with only its first iterations.

        Parameters
        ----------
        n_iter : int, default=None
            The number of iterations to keep, from 1 to `n_iter_`. None keeps `best_iteration_`.

        Returns
        -------
        model : object
            A fitted estimator with `max_iter=n_iter`. This one is unchanged.
        """
        model = self._get_fitted_model()
        if n_iter is None:
            n_iter = self.best_iteration_
        if not isinstance(n_iter, Integral) or not 1 <= n_iter <= self.n_iter_:
            raise ValueError(f"n_iter must be an integer from 1 to {self.n_iter_}, got {n_iter!r}.")
        trees = model.trees[: n_iter * len(model.baseline)]
        removed_count = self.n_iter_ - n_iter
        attributes = {
            name: scores[: max(len(scores) - removed_count, 0)]
            for name in ("train_score_", "validation_score_")
            for scores in [getattr(self, name)]
        }
        if hasattr(self, "split_gains_"):  # the first model files of format 1 lack it
            features = np.concatenate([tree.nodes["feature"][~tree.is_leaf] for tree in trees])
            split_gains = self.split_gains_[: len(features)]
            attributes["split_gains_"] = split_gains
            attributes["gains_"] = np.bincount(features, split_gains, len(model.schema)) * 1.0
        truncated = copy.copy(self)
        truncated.max_iter = int(n_iter)
        if hasattr(self, "metadata_"):
            attributes["metadata_"] = copy.deepcopy(self.metadata_)
        truncated._set_boosted_state(replace(model, trees=trees), **attributes)
        return truncated

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's fraction of the total gain of the splits."""
        self._get_fitted_model()
        return self.gains_ / self.gains_.sum() if self.gains_.any() else self.gains_
