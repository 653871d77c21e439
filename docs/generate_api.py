"""Write api.md from the docstrings of the public names.

Run: python docs/generate_api.py
"""

import importlib
import inspect
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpydoc.docscrape import NumpyDocString, Parameter

API_PAGE = Path(__file__).with_name("api.md")
PUBLIC_MODULES = (
    "sapwood.tree",
    "sapwood.ensemble",
    "sapwood",
    "sapwood.storage",
    "sapwood.export",
    "sapwood.impurity",
    "sapwood.files",
    "sapwood.compare.validation",
    "sapwood.viz.study",
)
INTRODUCTION = """\
# API reference

`python docs/generate_api.py` writes this page from the docstrings, which `help` also shows. The
estimators are in `sapwood` too, as well as in the packages where scikit-learn has them.
"""


def iter_public_objects() -> Iterator[tuple[str, str, Any]]:
    """Yield the module, name and value of each public class or function, where it first appears."""
    seen = set()
    for module_name in PUBLIC_MODULES:
        module = importlib.import_module(module_name)
        for name in sorted(module.__all__):
            value = getattr(module, name)
            if (inspect.isclass(value) or inspect.isfunction(value)) and value not in seen:
                seen.add(value)
                yield module_name, name, value


def iter_public_methods(cls: type) -> Iterator[tuple[str, Any]]:
    """Yield the name and function of each public method that Sapwood defines for `cls`."""
    for name, function in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_") and function.__module__.startswith("sapwood"):
            yield name, function


def format_signature(name: str, function: Any) -> str:
    """Return a call with the parameters and their defaults, without annotations."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{signature.replace(parameters=parameters, return_annotation=signature.empty)}"


def format_entry(entry: Parameter) -> str:
    """Return one parameter, attribute, result or error as a list item."""
    heading = (
        f"`{entry.name}` ({entry.type})"
        if entry.name and entry.type
        else f"`{entry.name or entry.type}`"
    )
    return f"- {heading}: {' '.join(line.strip() for line in entry.desc if line)}"


def iter_sections(name: str, value: Any) -> Iterator[str]:
    """Yield the Markdown blocks that document one class or function."""
    docstring = NumpyDocString(inspect.getdoc(value))
    yield f"### `{name}`"
    if inspect.isfunction(value) or docstring["Parameters"]:
        signature = textwrap.fill(format_signature(name, value), 100, subsequent_indent="    ")
        yield f"```text\n{signature}\n```"
    for section in ("Summary", "Extended Summary"):
        if docstring[section]:
            yield "\n".join(docstring[section])
    for section in ("Parameters", "Attributes", "Returns", "Yields", "Raises"):
        if docstring[section]:
            yield f"**{section}**"
            yield "\n".join(map(format_entry, docstring[section]))
    if inspect.isclass(value) and (methods := list(iter_public_methods(value))):
        yield "**Methods**"
        yield "\n".join(
            f"- `{format_signature(method_name, method)}`: "
            + " ".join(NumpyDocString(inspect.getdoc(method) or "")["Summary"])
            for method_name, method in methods
        )
    if docstring["Notes"]:
        yield "\n".join(docstring["Notes"])
    if docstring["Examples"]:
        yield "```pycon\n" + "\n".join(docstring["Examples"]) + "\n```"


def render_page() -> str:
    """Return the text of api.md."""
    blocks = [INTRODUCTION.rstrip()]
    current_module = None
    for module_name, name, value in iter_public_objects():
        if module_name != current_module:
            blocks.append(f"## `{module_name}`")
            current_module = module_name
        blocks.extend(iter_sections(name, value))
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    API_PAGE.write_text(render_page(), "utf-8")
