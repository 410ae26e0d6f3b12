"""Try new files in a folder of their own, and then put them in place."""

from __future__ import annotations

import contextlib
import os
import tempfile
from typing import Iterator, Mapping

from .._errors import FleetError
from .._host import encode
from .files import Ours, SlurmFiles
from .lines import read_lines


@contextlib.contextmanager
def tried(files: SlurmFiles, ours: Ours) -> Iterator[str]:
    """Yield the path of a slurm.conf that has `ours`, beside the other files as they would be."""
    texts = {path: text for path, text in files.rendered(ours).items() if text is not None}
    home = os.path.dirname(files.path)
    with tempfile.TemporaryDirectory(prefix="accel-fleet-slurm-") as folder:
        places = {
            path: os.path.join(folder, os.path.basename(path) if os.path.dirname(path) == home else f"included-{at}")
            for at, path in enumerate(texts)
        }
        for path, text in texts.items():
            lines = [
                f"Include {places.get(files.included_by(path, line), line.included)}\n" if line.included else str(line)
                for line in read_lines(text)
            ]
            with open(places[path], "wb") as file:
                file.write(encode("".join(lines)))
        for name in os.listdir(home):
            if os.path.join(home, name) not in files.texts and not os.path.lexists(os.path.join(folder, name)):
                os.symlink(os.path.join(home, name), os.path.join(folder, name))
        yield places[files.path]


def write(files: SlurmFiles, texts: Mapping[str, str | None]) -> None:
    """Write or remove the files. If one can't be written, those before it get their earlier text back."""
    done = []
    try:
        # gres.conf goes last, since the next run takes from it what the others should have.
        for path in sorted(texts, key=lambda path: path == files.gres_path):
            _put(files, path, texts[path])
            done.append(path)
    except FleetError:
        for path in done:
            _put(files, path, files.texts[path])
        raise


def _put(files: SlurmFiles, path: str, text: str | None) -> None:
    if text is None:
        files.host.remove(path)
    else:
        files.host.write(path, encode(text))
