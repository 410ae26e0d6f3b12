"""Every stand-in program is a three-line launcher that names a function here, as `module.function`."""

from __future__ import annotations

import importlib
import sys

from .files import Refusal


def launcher(function: str, *first: str) -> str:
    """The text of a program that calls `function` with `first` and then its own arguments."""
    return (
        "#!/usr/bin/python3 -IS\nimport sys; sys.path.append('/opt/lab'); from guest.programs import main\n"
        f"main({function!r}, [*{list(first)!r}, *sys.argv[1:]])\n"
    )


def gpu_program(function: str) -> str:
    """The text of a program that calls a function of pods/gpu_programs.py."""
    start = "#!/usr/bin/python3 -IB\nimport sys; sys.path.append('/opt/lab'); import gpu_programs\n"
    return f"{start}gpu_programs.{function}()\n"


def main(function: str, args: list[str]) -> None:
    module, _, name = function.partition(".")
    try:
        getattr(importlib.import_module(f"{__package__}.{module}"), name)(args)
    except Refusal as refusal:
        print(refusal, file=sys.stderr)
        sys.exit(refusal.status)
    except OSError as error:
        sys.exit(f"{sys.argv[0]}: {error}")
