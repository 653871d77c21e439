"""Opening pickles written by commit 95a5d3d, which name internal classes at their paths then."""

import pickle
from pathlib import Path
from typing import Any, ClassVar

from joblib.numpy_pickle import NumpyUnpickler
from joblib.numpy_pickle_utils import _validate_fileobject_and_memmap

from sapwood import ensemble, tree
from sapwood.base.estimator import Estimator, get_parameter_defaults
from sapwood.data.schema import Column, Kind, Schema
from sapwood.engines.exact.bootstrap import Bootstrap
from sapwood.model.model import DecisionRule, Model
from sapwood.model.tree import Task, Tree
from sapwood.prune.cross_validation import PruningTable
from sapwood.storage.estimator_codec import set_implied_parameters
from sapwood.tree.tree_view import TreeView
from sapwood.utils.typing import FilePath

CLASSES_BY_OLD_PATH = {
    "sapwood.data.schema.Column": Column,
    "sapwood.data.schema.Kind": Kind,
    "sapwood.data.schema.Schema": Schema,
    "sapwood.ensemble.bootstrap.Bootstrap": Bootstrap,
    "sapwood.estimators.adaboost.AdaBoostClassifier": ensemble.AdaBoostClassifier,
    "sapwood.estimators.boosting.HistGradientBoostingClassifier": (
        ensemble.HistGradientBoostingClassifier
    ),
    "sapwood.estimators.boosting.HistGradientBoostingRegressor": (
        ensemble.HistGradientBoostingRegressor
    ),
    "sapwood.estimators.forests.ExtraTreesClassifier": ensemble.ExtraTreesClassifier,
    "sapwood.estimators.forests.ExtraTreesRegressor": ensemble.ExtraTreesRegressor,
    "sapwood.estimators.forests.RandomForestClassifier": ensemble.RandomForestClassifier,
    "sapwood.estimators.forests.RandomForestRegressor": ensemble.RandomForestRegressor,
    "sapwood.estimators.quinlan.C45Classifier": tree.C45Classifier,
    "sapwood.estimators.quinlan.ID3Classifier": tree.ID3Classifier,
    "sapwood.estimators.tree.DecisionTreeClassifier": tree.DecisionTreeClassifier,
    "sapwood.estimators.tree.DecisionTreeRegressor": tree.DecisionTreeRegressor,
    "sapwood.estimators.tree_view.TreeView": TreeView,
    "sapwood.model.model.Decision": DecisionRule,
    "sapwood.model.model.Model": Model,
    "sapwood.model.tree.Task": Task,
    "sapwood.model.tree.Tree": Tree,
    "sapwood.prune.validated.PruningTable": PruningTable,
}


class _MigratingUnpickler(NumpyUnpickler):
    """joblib's unpickler, which also reads plain pickles, with the old class paths mapped."""

    dispatch: ClassVar[dict[int, Any]] = dict(NumpyUnpickler.dispatch)

    def find_class(self, module: str, name: str) -> Any:
        return CLASSES_BY_OLD_PATH.get(f"{module}.{name}") or super().find_class(module, name)

    def load_build(self) -> None:
        super().load_build()
        if isinstance(self.stack[-1], Estimator):
            _add_missing_parameters(self.stack[-1])

    dispatch[pickle.BUILD[0]] = load_build


def _add_missing_parameters(estimator: Estimator) -> None:
    if estimator.__sklearn_is_fitted__():
        set_implied_parameters(estimator, vars(estimator).keys())
    for base_class in type(estimator).__mro__:  # a subclass's signature may hide parameters
        if base_class in CLASSES_BY_OLD_PATH.values():
            for name, default in get_parameter_defaults(base_class).items():
                estimator.__dict__.setdefault(name, default)


def migrate_pickle(path: FilePath) -> Any:
    """Open a pickle or joblib file that Sapwood wrote at commit 95a5d3d.

    Write the result again with `pickle`, `joblib` or `sapwood.save`; it then opens as usual. Like
    `pickle.load`, this can run code from the file, so open only files that you trust.

    Parameters
    ----------
    path : str or path-like
        The file, which is left unchanged. It may be compressed as `joblib.dump` compresses.

    Returns
    -------
    object
        What was pickled: an estimator, or anything that holds some, such as a pipeline.

    Examples
    --------
    >>> from sapwood.storage import migrate_pickle
    >>> estimators = migrate_pickle("tests/fixtures/estimators.pickle")
    >>> estimators["c45"]
    C45Classifier(max_depth=3)
    """
    file_name = str(Path(path).expanduser())
    with (
        Path(file_name).open("rb") as file,
        _validate_fileobject_and_memmap(file, file_name) as (decompressed, _),
    ):
        return _MigratingUnpickler(file_name, decompressed, ensure_native_byte_order=True).load()
