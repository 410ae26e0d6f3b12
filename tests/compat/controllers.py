"""Control machines with other releases of Python, ansible-core and kubernetes.core, kept in the lab's cache."""

from __future__ import annotations

import zipfile
from datetime import date
from pathlib import Path

from tests.lab import PROJECT
from tests.lab.cache import cached
from tests.lab.cluster.tools import programs
from tests.lab.errors import must


def python(version: str) -> Path:
    """That release's interpreter, installed on first use."""
    return programs(f"python-{version}") / f"python{version}"


def oldest() -> Path:
    """The floors of meta/runtime.yml and galaxy.yml. The bundle 12.3.0 has kubernetes.core 6.2.0."""
    return _controller("3.10", "ansible-core==2.16.*", "ansible==12.3.0", "")


def newest() -> Path:
    """What pip offers this week."""
    return _controller("3.13", "ansible-core", "ansible", f"{date.today():%G-%V}")


def _controller(version: str, core: str, bundle: str, age: str) -> Path:
    """The bin folder of an environment with requirements.txt, and of the bundle only its kubernetes.core."""
    requirements = PROJECT / "requirements.txt"
    interpreter = python(version)

    def build(folder: Path) -> None:
        must(interpreter, "-m", "venv", folder)
        pip = (folder / "bin/python", "-m", "pip")
        must(*pip, "install", "--no-compile", core, "--requirement", requirements)
        must(*pip, "download", "--no-deps", "--ignore-requires-python", "--dest", folder, bundle)
        (wheel,) = folder.glob("ansible-*.whl")
        with zipfile.ZipFile(wheel) as archive:
            names = [name for name in archive.namelist() if name.startswith("ansible_collections/kubernetes/core/")]
            archive.extractall(folder / f"lib/python{version}/site-packages", names)
        wheel.unlink()
        # The cache builds under another name than it keeps.
        for script in (folder / "bin").glob("ansible*"):
            script.write_text(script.read_text().replace(str(folder), str(folder.with_suffix(""))))

    return cached("controllers", [interpreter, core, bundle, age, requirements.read_text()], build) / "bin"
