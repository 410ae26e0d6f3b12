"""requirements.txt is all that a control machine or an execution environment installs."""

import ast
import sys

import pytest
from packaging.requirements import Requirement

from tests.compat import controllers
from tests.lab import PROJECT
from tests.lab.errors import must

# One of the two exists on each Python.
EITHER = {"tomli", "tomllib"}
# The plugins do without it before ansible-core 2.19. They would not notice if a later release moved it.
SINCE_2_19 = {"ansible._internal._datatag._tags"}


def libraries():
    names = set()
    for file in (PROJECT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names.add(node.module)
    return sorted(name for name in names - EITHER if name.partition(".")[0] not in sys.stdlib_module_names)


@pytest.mark.parametrize(
    ("controller", "optional"),
    [(controllers.oldest, SINCE_2_19), (controllers.newest, set())],
    ids=["oldest", "newest"],
)
def test_every_library_that_a_plugin_imports_is_there(controller, optional):
    assert "tomlkit" in libraries()
    needed = [name for name in libraries() if name not in optional]
    must(controller() / "python", "-I", "-c", f"import {', '.join(needed)}")


def test_the_kubernetes_library_is_bounded_around_the_tested_release():
    def specifier(file):
        lines = (PROJECT / file).read_text().splitlines()
        return next(Requirement(line).specifier for line in lines if line.startswith("kubernetes"))

    bounds, (pin,) = specifier("requirements.txt"), specifier("requirements-dev.txt")
    assert {bound.operator for bound in bounds} == {">=", "<"} and pin.version in bounds
