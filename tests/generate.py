"""Write the files that follow from declarations and data: make generate"""

from ansible_collections.accel.fleet.plugins.module_utils._hardware.vendors import VENDORS

from tests.docs import reference, support, variables
from tests.lab import PROJECT

READERS = '''"""The health reader of each vendor that has one beside the checks for NVIDIA.

Ansible ships to a host only what a module imports by name. So `make generate` writes this from the table of vendors.
"""

from __future__ import annotations

from . import {modules}
from .readings import Reader

READERS: dict[str, Reader] = {{
{rows}}}
'''


def health_readers():
    modules = {vendor.name: vendor.health_reader for vendor in VENDORS.values() if vendor.health_reader}
    rows = "".join(f'    "{vendor}": {module}.read,\n' for vendor, module in modules.items())
    return READERS.format(modules=", ".join(sorted(modules.values())), rows=rows)


def sources():
    """The generated files that the collection itself reads, each with the text that it should have."""
    return {**variables.files(), PROJECT / "plugins/module_utils/_health/readers.py": health_readers()}


def main():
    for path, text in sources().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    # The reference reads the argument specs that were just written.
    for module in (reference, support):
        module.PAGE.write_text(module.page())


if __name__ == "__main__":
    main()
