"""Manage packages with dnf. Holds are entries in the versionlock plugin's list."""

from __future__ import annotations

import configparser
import contextlib
import fnmatch
import re
from typing import Collection, Iterable, Mapping, Sequence

from ..._errors import FleetError
from ..._host import Output, encode
from ..._installed import evr
from ..._resources import Resource
from .base import INDEX_SECONDS, Change, Transaction, names_source
from .dnf_locks import forbidding
from .rpm import RpmManager

_PLUGINS = "/etc/dnf/plugins"
_LOCKS = f"{_PLUGINS}/versionlock.list"
# The workspace sees every stream's packages, since the wanted stream is not enabled until the plan is applied.
_EVERY_STREAM = "module_hotfixes=1\n"
_SECTION = r"^(Installing|Upgrading|Downgrading|Reinstalling|Removing|Skipping|Transaction Summary)\b.*$"
_ROW = r"^ (\S+)\s+(?:x86_64|aarch64|noarch|i686)\s+(\S+)"


def _locked(line: str) -> str | None:
    match = re.match(r"(?:\d+:)?([^#!\s]\S*)-[^-]+-[^-]+$", line.strip())
    return match.group(1) if match else None


def _install(wanted: Transaction) -> list[str]:
    return ["install", "--allowerasing", *(f"{name}-{version}" for name, version in wanted.install.items())]


class Dnf(RpmManager):
    sources_folder = "/etc/yum.repos.d"
    source_patterns = (f"{sources_folder}/*.repo",)
    lock_message = r"already locked by|Waiting for process with pid|Failed to obtain the transaction lock"
    _enabled: tuple[str, ...] = ()
    _trust: str | None = None

    def _lock_lines(self, without: Iterable[str]) -> list[str]:
        dropped = set(without)
        return [line for line in (self.host.read(_LOCKS) or "").splitlines() if _locked(line) not in dropped]

    def held(self) -> set[str]:
        return {name for name in map(_locked, self._lock_lines(())) if name}

    def locks(self, changes: Sequence[Change], ours: Collection[str]) -> dict[Change, str]:
        lists = {_LOCKS: self._lock_lines(ours)}
        for path in re.findall(r"(?m)^locklist\s*=\s*(\S+)", self.host.value(f"{_PLUGINS}/versionlock.conf")):
            lists.setdefault(path, self.host.value(path).splitlines())
        return {
            change: f"`{line}` in {path}"
            for path, lines in lists.items()
            for change in changes
            if (line := forbidding(lines, *change))
        }

    def set_holds(self, hold: Mapping[str, str], release: Sequence[str]) -> None:
        lines = self._lock_lines([*hold, *release])
        lines += [f"{name}-{version if ':' in version else '0:' + version}.*" for name, version in hold.items()]
        self.host.write(_LOCKS, encode("".join(f"{line}\n" for line in lines)))

    def source(self, repository: Resource, key: str) -> tuple[str, str]:
        path, text = super().source(repository, key)
        if self.folder and key.startswith(self.folder):
            text += _EVERY_STREAM
        return path, text

    def copied(self, text: str) -> str:
        """Make the host's own entry for one of the recipe's repositories show every module stream, as ours does."""
        sections = re.split(r"^(?=\[)", text, flags=re.MULTILINE)
        return "".join(
            f"{part.rstrip()}\n{_EVERY_STREAM}" if any(names_source(part, url) for url in self.borrowed) else part
            for part in sections
        )

    def prepare(self, files: Mapping[str, str | None], unlocked: Iterable[str]) -> None:
        self.copy_folder(self.sources_folder, "repos", files)
        self._trust = self.put_trust()
        locks = self.put("versionlock.list", "".join(f"{line}\n" for line in self._lock_lines(unlocked)))
        self.copy_folder(
            _PLUGINS, "plugins", {f"{_PLUGINS}/versionlock.conf": f"[main]\nenabled = 1\nlocklist = {locks}\n"}
        )

    def enable(self, repositories: Sequence[str]) -> None:
        text = "".join(self.host.value(path) for path in self.host.glob(self.source_patterns[0]))
        self._enabled = tuple(name for name in repositories if f"[{name}]" in text)

    def _dnf(self, *words: str) -> list[str]:
        options = {
            "reposdir": f"{self.folder}/repos",
            "pluginconfpath": f"{self.folder}/plugins",
            "cachedir": f"{self.folder}/cache",
            "keepcache": "True",
            "metadata_expire": "-1",
            "*.metadata_expire": "-1",
            "*.skip_if_unavailable": "True",
            "exit_on_lock": "True",
            "install_weak_deps": "False",
            "clean_requirements_on_remove": "False",
            **({"sslcacert": self._trust} if self._trust else {}),
            **({"logdir": self.folder} if self.checking else {}),
        }
        root = [] if self.host.live else [f"--installroot={self.host.root}"]
        enabled = [f"--enablerepo={name}" for name in self._enabled]
        return ["dnf", "--color=never", *root, *enabled, *(f"--setopt={k}={v}" for k, v in options.items()), *words]

    def refresh(self, repositories: Sequence[Resource]) -> None:
        result = self.call(self._dnf("--assumeyes", "makecache", "--refresh"), INDEX_SECONDS)
        complaints = re.findall(r"Failed to download metadata for repo '([^']+)':? ?(.*)", result.err + result.out)
        for repository in repositories:
            for name, reason in complaints:
                if name == f"accel-fleet-{repository['id']}":
                    raise self.unreadable(repository, f"{reason}.")
        self.warning = "; ".join(f"{name}: {why}" for name, why in complaints) or ("" if result.ok else result.reason)

    def available(self, names: Sequence[str]) -> dict[str, list[str]]:
        return self._query(*names)

    def _query(self, *words: str) -> dict[str, list[str]]:
        argv = self._dnf("-qy", "repoquery", "--disable-modular-filtering", "--qf", "%{name} %{evr} %{arch}", *words)
        found: dict[str, list[str]] = {}
        for name, version, arch in re.findall(r"^(\S+) (\S+) (\S+)$", self.must("search the packages", argv), re.M):
            if arch != "src":
                found.setdefault(name, []).append(evr(version))
        return found

    def filters(self, name: str) -> list[str]:
        """The site's settings that keep a package out, each with its place."""
        found = []
        for path in ["/etc/dnf/dnf.conf", *self.host.glob(self.source_patterns[0])]:
            file = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
            with contextlib.suppress(configparser.Error):  # dnf reports such a file itself.
                file.read_string(self.host.value(path).lstrip("\ufeff"))
            for title, section in file.items():
                if section.get("enabled", "1") in ("0", "no", "false", "False"):
                    continue
                for option in ("exclude", "excludepkgs", "includepkgs"):
                    patterns = (section.get(option) or "").strip("\"'").replace(",", " ").split()
                    # A pattern may go on into the version, as in kernel-devel-5.14*.
                    listed = any(
                        fnmatch.fnmatchcase(name, one) or re.match(rf"{re.escape(name)}-\d", one) for one in patterns
                    )
                    if patterns and listed != (option == "includepkgs"):
                        found.append(f"{option}={' '.join(patterns)} in {path} [{title}]")
        return found

    def excluded(self, name: str) -> tuple[str, list[str]]:
        settings = self.filters(name)
        versions = self._query("--disableexcludes=all", name).get(name, []) if settings else []
        return " and ".join(settings), versions

    def failure(self, doing: str, result: Output) -> FleetError:
        """The error for a failed command, with the setting that hides a dependency, if one does.

        dnf says that a dependency is filtered out, but not by what.
        """
        error = super().failure(doing, result)
        names = re.findall(r"package (\S+)-[^-\s]+-[^-\s]+ (?:from \S+ )?is filtered out by exclude", result.err)
        settings = dict.fromkeys(setting for name in names for setting in self.filters(name))
        if not settings:
            return error
        remedy = f"The setting {' and '.join(settings)} hides {names[0]}. Let it through there, or install it by hand."
        return FleetError(f"{error} {remedy}", **error.details)

    def simulate(self, wanted: Transaction) -> Transaction:
        outcome = Transaction()
        # dnf takes removals and installs in separate commands.
        requests = []
        if wanted.remove:
            requests.append(["remove", *wanted.remove])
        if wanted.install:
            requests.append(_install(wanted))
        for request in requests:
            result = self.call(self._dnf("--assumeno", *request), INDEX_SECONDS)
            if "Transaction Summary" not in result.out and not result.ok:
                raise self.failure("resolve the packages", result)
            parts = re.split(_SECTION, result.out, flags=re.MULTILINE)
            for heading, body in zip(parts[1::2], parts[2::2]):
                rows = {name: evr(version) for name, version in re.findall(_ROW, body, re.MULTILINE)}
                if heading == "Removing":
                    outcome.remove += rows
                elif heading.endswith("ing") and heading != "Skipping":
                    outcome.install.update(rows)
        return Transaction(outcome.install, sorted(set(outcome.remove) - set(outcome.install)))

    def download(self, wanted: Transaction) -> None:
        if wanted.install:
            self.must("download the packages from the repository", self._dnf("-y", *_install(wanted), "--downloadonly"))

    def commit(self, wanted: Transaction) -> None:
        # Installing first lets dnf swap conflicting packages in one transaction.
        if wanted.install:
            self.must("change the packages", self._dnf("-y", *_install(wanted)))
        self._remove(wanted.remove)

    def _remove(self, names: Sequence[str]) -> None:
        left = sorted(set(names) & set(self.installed())) if names else []
        if left:
            self.must("remove the packages", self._dnf("-y", "--disablerepo=*", "remove", *left))

    def save(self, packages: Mapping[str, str], folder: str) -> Output:
        specs = [f"{name}-{version}" for name, version in packages.items()]
        return self.call(self._dnf("-y", "reinstall", "--downloadonly", f"--downloaddir={folder}", *specs))

    def commit_files(self, files: Sequence[str], remove: Sequence[str]) -> None:
        if files:
            argv = self._dnf("-y", "--disablerepo=*", "install", "--allowerasing", *files)
            self.must("put the earlier packages back", argv)
        self._remove(remove)
