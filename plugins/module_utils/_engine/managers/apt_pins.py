"""Read the priorities that the site's pins give to packages. apt itself ignores them for a version asked by number."""

from __future__ import annotations

import os
import re
from typing import Callable, Sequence

from ..._host import Host

FOLDER = "/etc/apt/preferences.d"
# From this priority on, apt would even downgrade a package to get to the pinned version.
FORCED = 1000
_STRONG = re.compile(r"^Pin-Priority:\s*(-\d|never|\d{4})", re.MULTILINE | re.IGNORECASE)


class Pins:
    """The priorities of some packages' versions, as they are without our own pins.

    `policy` runs `apt-cache policy` with further words. `folder` has the site's files of preferences.d alone.
    """

    def __init__(self, host: Host, policy: Callable[..., str], folder: str, names: Sequence[str]) -> None:
        self._host, self._policy, self._folder = host, policy, folder
        self._priorities = _parsed(policy("-o", f"Dir::Etc::preferencesparts={folder}", *names))
        self._of_one_file: dict[str, dict[tuple[str, str], int]] = {}
        self._names = names

    def ban(self, name: str, version: str) -> str | None:
        """The pin that forbids a version, if one does."""
        return self._setting(name, version) if self._priorities.get((name, version), 0) < 0 else None

    def rival(self, name: str, version: str) -> str | None:
        """A description of the pin that forces another version of a package, if one does."""
        own = self._priorities.get((name, version), 0)
        for (other, its_version), priority in self._priorities.items():
            if other == name and priority >= FORCED and priority > own:
                return f"{self._setting(name, its_version)} prefers {name} {its_version}"
        return None

    def _setting(self, name: str, version: str) -> str:
        priority, paths = self._priorities[name, version], strong_files(self._host)
        exact = [path for path in paths if len(paths) == 1 or self._alone(path).get((name, version)) == priority]
        return f"Pin-Priority {priority} in {' or '.join(exact[:1] or paths)}"

    def _alone(self, path: str) -> dict[tuple[str, str], int]:
        """The priorities that one file gives."""
        if path not in self._of_one_file:
            os.makedirs(f"{self._folder}-none", exist_ok=True)
            only = (f"Dir::Etc::preferences={self._host.path(path)}", f"Dir::Etc::preferencesparts={self._folder}-none")
            self._of_one_file[path] = _parsed(self._policy("-o", only[0], "-o", only[1], *self._names))
        return self._of_one_file[path]


def strong_files(host: Host) -> list[str]:
    """The site's files with a pin that bans or forces a version."""
    paths = ["/etc/apt/preferences", *host.glob(f"{FOLDER}/*")]
    return [path for path in paths if "/accel-fleet-" not in path and _STRONG.search(host.value(path))]


def _parsed(policy: str) -> dict[tuple[str, str], int]:
    found, name = {}, ""
    for line in policy.splitlines():
        if heading := re.fullmatch(r"([^\s:]+)\S*:", line):
            name = heading[1]
        elif row := re.fullmatch(r" [* ]{3} (\S+) (-?\d+)", line):
            found[name, row[1]] = int(row[2])
    return found
