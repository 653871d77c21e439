from . import ensemble as ensemble
from . import export as export
from . import files as files
from . import impurity as impurity
from . import storage as storage
from . import tree as tree
from .compare.criteria import compare_criteria as compare_criteria
from .compare.diff import diff_trees as diff_trees
from .compare.study import study as study
from .data.unseen import UnseenCategoryWarning as UnseenCategoryWarning
from .ensemble import AdaBoostClassifier as AdaBoostClassifier
from .ensemble import ExtraTreesClassifier as ExtraTreesClassifier
from .ensemble import ExtraTreesRegressor as ExtraTreesRegressor
from .ensemble import HistGradientBoostingClassifier as HistGradientBoostingClassifier
from .ensemble import HistGradientBoostingRegressor as HistGradientBoostingRegressor
from .ensemble import RandomForestClassifier as RandomForestClassifier
from .ensemble import RandomForestRegressor as RandomForestRegressor
from .explain.prediction.explanation import explain_prediction as explain_prediction
from .explain.shap.values import shap_values as shap_values
from .explain.splits.explanation import explain_splits as explain_splits
from .files import read_table as read_table
from .storage import load as load
from .storage import save as save
from .tree import C45Classifier as C45Classifier
from .tree import DecisionTreeClassifier as DecisionTreeClassifier
from .tree import DecisionTreeRegressor as DecisionTreeRegressor
from .tree import ID3Classifier as ID3Classifier
from .viz.curves import plot_impurity as plot_impurity
from .viz.report import report as report
from .viz.tree import plot_tree as plot_tree
from .viz.tree import plot_trees as plot_trees

__version__: str
__all__: list[str]
