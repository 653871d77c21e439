"""The hook through which a fitted tree gets its notebook picture.

Pictures are drawn from estimators, so estimators cannot import the code that draws them.
"""

from collections.abc import Callable
from typing import Any

type TreeRenderer = Callable[[Any], dict[str, Any]]

_renderer: TreeRenderer


def set_tree_renderer(renderer: TreeRenderer) -> None:
    """Set the function that `render_tree` calls. The top-level package does this on import."""
    global _renderer
    _renderer = renderer


def render_tree(estimator: Any) -> dict[str, Any]:
    """Return the MIME bundle that shows a fitted single tree."""
    return _renderer(estimator)
