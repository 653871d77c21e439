"""Exact, fast decision trees that show the arithmetic behind every split.

The names in `__init__.pyi` are imported on first use, so that `sapwood --help` does not wait for
numba or scikit-learn.
"""

# SciPy and joblib import these, which fails in a thread that has outlived the main thread.
import concurrent.futures.process
import concurrent.futures.thread  # noqa: F401
from typing import Any

import lazy_loader

from sapwood.jit import source_hashes as _source_hashes  # noqa: F401  (must be imported first)
from sapwood.utils.display import set_tree_renderer as _set_tree_renderer
from sapwood.utils.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _render_tree(estimator: Any) -> dict[str, Any]:
    from sapwood.viz.tree import notebook_bundle

    return notebook_bundle(estimator)


_set_tree_renderer(_render_tree)
