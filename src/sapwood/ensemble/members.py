"""The list that `estimators_` returns, and the checks on trees assigned to it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, Protocol, SupportsIndex

from sapwood.data.schema import Column, Schema
from sapwood.model.model import Model
from sapwood.tree.base_tree import BaseTree


class MemberOwner(Protocol):
    """An ensemble whose model follows assignments to `estimators_`."""

    model_: Model
    estimators_: list[BaseTree]


def _wrap_mutator(list_method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a mutating list method that also assigns its result to the owner's `estimators_`."""

    @wraps(list_method)
    def mutate_members(self: MemberList, *args: Any, **kwargs: Any) -> Any:
        members = list(self)  # a copy, so that a rejected change leaves this list as it was
        result = list_method(members, *args, **kwargs)
        if self._owner.model_ is self._model:  # otherwise the list is from an earlier fit
            self._owner.estimators_ = members
            self._model = self._owner.model_
        list.__init__(self, members)
        return self if result is members else result

    return mutate_members


class MemberList(list[BaseTree]):
    """An ensemble's trees. Mutating this list changes the ensemble, as in scikit-learn."""

    def __init__(self, members: list[BaseTree], owner: MemberOwner) -> None:
        super().__init__(members)
        self._owner = owner
        self._model = owner.model_

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return list, (list(self),)

    append = _wrap_mutator(list.append)
    clear = _wrap_mutator(list.clear)
    extend = _wrap_mutator(list.extend)
    insert = _wrap_mutator(list.insert)
    pop = _wrap_mutator(list.pop)
    remove = _wrap_mutator(list.remove)
    reverse = _wrap_mutator(list.reverse)
    sort = _wrap_mutator(list.sort)
    __delitem__ = _wrap_mutator(list.__delitem__)
    __iadd__ = _wrap_mutator(list.__iadd__)
    __imul__ = _wrap_mutator(list.__imul__)
    __setitem__ = _wrap_mutator(list.__setitem__)


def has_same_outputs(first: Model, second: Model) -> bool:
    """Return whether two models have the same outputs and classes."""
    first_classes = [classes.tolist() for classes in first.classes]
    second_classes = [classes.tolist() for classes in second.classes]
    return first_classes == second_classes and len(first.baseline) == len(second.baseline)


def merge_member_schemas(schemas: Sequence[Schema]) -> Schema | None:
    """Return the schema that all share, or None. A redacted column matches any categories."""
    first = schemas[0]
    if all(schema is first for schema in schemas):
        return first
    if any(schema.names != first.names or schema.named != first.named for schema in schemas):
        return None
    columns: list[Column] = []
    for versions in zip(*(schema.columns for schema in schemas), strict=True):
        merged = next((column for column in versions if not column.is_redacted), versions[0])
        accepted_versions = (merged, merged.redact_categories())
        if any(column not in accepted_versions for column in versions):
            return None
        columns.append(merged)
    return replace(first, columns=tuple(columns))
