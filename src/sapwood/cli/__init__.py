"""The `sapwood` command.

A command is a Typer function in `commands/NAME.py`, listed in `commands.COMMANDS`. A parameter
whose type is a dataclass, such as `TrainingFlags` or `ModelFlags`, expands to that class's options.
Modules that `--help` loads import the library inside functions, to keep it fast. Commands print
through `output`, and raise ValueError for invalid input.
"""

from sapwood.cli.app import main, run

__all__ = ["main", "run"]
