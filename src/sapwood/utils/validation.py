"""Checks of option values. Each error message names the option and the value."""

from collections.abc import Collection
from numbers import Integral


def check_choice(
    name: str, value: object, choices: Collection[str], error_type: type[Exception] = ValueError
) -> None:
    """Raise `error_type` unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise error_type(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def resolve_choice(name: str, value: str, choices: Collection[str]) -> str:
    """Return the choice that equals `value`, ignoring case and treating `-` as `_`."""
    choices_by_key = {_normalize_choice(choice): choice for choice in choices}
    choice = choices_by_key.get(_normalize_choice(value), value)
    check_choice(name, choice, choices)
    return choice


def _normalize_choice(choice: str) -> str:
    return choice.lower().replace("-", "_")


def check_integer(name: str, value: object, minimum: int = 0, maximum: int | None = None) -> int:
    """Return `value` as an int. Raise ValueError unless it is an integer in the closed range."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        integer = int(value)
        if integer >= minimum and (maximum is None or integer <= maximum):
            return integer
    limits = f"of {minimum:,} or more" if maximum is None else f"from {minimum:,} to {maximum:,}"
    raise ValueError(f"{name} must be an integer {limits}; got {value!r}.")


def check_optional_integer(
    name: str, value: object, minimum: int = 0, maximum: int | None = None
) -> int | None:
    """Apply `check_integer` unless `value` is None."""
    return None if value is None else check_integer(name, value, minimum, maximum)
