"""SQL that reads a source column in the form that splits compare."""

import numpy as np

from sapwood.data.keys import HIGHEST
from sapwood.data.schema import Kind
from sapwood.export.cell_rules import CellRules
from sapwood.export.sql.categories import read_category
from sapwood.export.sql.dates import read_date
from sapwood.export.sql.dialect import Dialect
from sapwood.export.sql.numbers import read_number
from sapwood.export.structure import has_fractional_instances
from sapwood.model.conditions import key_to_value
from sapwood.model.model import Model


def read_column(dialect: Dialect, model: Model, feature: int, rules: CellRules) -> str:
    """Return the values of `feature` in the table `source`, with NULL for missing ones."""
    column = model.schema.columns[feature]
    source = f"source.{dialect.quote_identifier(column.name)}"
    if column.kind is Kind.CATEGORY:
        return read_category(dialect, column, rules, source)
    if column.kind is Kind.DATE:
        return read_date(dialect, column, rules, source)
    keys = [tree.nodes["cut"][tree.nodes["feature"] == feature] for tree in model.trees]
    thresholds = [
        key_to_value(column, key)
        for key in np.unique(np.concatenate(keys)).tolist()
        if key != HIGHEST
    ]
    is_c45 = any(map(has_fractional_instances, model.trees))
    return read_number(dialect, column, rules, source, thresholds, are_data_values=is_c45)
