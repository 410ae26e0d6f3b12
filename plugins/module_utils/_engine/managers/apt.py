"""Manage packages with apt and dpkg."""

from __future__ import annotations

import functools
import glob
import os
import re
from typing import Collection, Iterable, Mapping, Sequence
from urllib.parse import unquote

from ..._host import Output
from ..._installed import dpkg_status
from ..._resources import Resource
from ..._versions import dpkg_order
from .. import download
from ..openpgp import Key
from . import apt_pins
from .base import INDEX_SECONDS, Change, Manager, Transaction

_UPDATE_HOOKS = ("APT::Update::Pre-Invoke", "APT::Update::Post-Invoke", "APT::Update::Post-Invoke-Success")
_DPKG_HOOKS = ("DPkg::Pre-Invoke", "DPkg::Post-Invoke", "DPkg::Pre-Install-Pkgs")
_CHANGES = ("--yes", "--no-install-recommends", "--allow-downgrades", "--allow-change-held-packages")
# An entry of ours as earlier releases wrote it, which may clash with the site's until it is written anew.
_PLAIN_ENTRY = r"(?m)^(deb \[signed-by=/etc/apt/keyrings/accel-fleet-\S+\] )(?!\S*%25\w\w/? )(\S+)"
_NO_SOURCES = ("-o", "Dir::Etc::sourcelist=/dev/null", "-o", "Dir::Etc::sourceparts=/dev/null")


def _in_list(url: str) -> str:
    """A repository's address with the last character of its path percent-encoded, as a .list file has to spell it.

    Every apt command fails once two entries for one address name different keys, and each vendor's guide names a key
    file of its own. To apt this is another address, and to the server it is the same. apt decodes the file once itself.
    """
    return re.sub(r"^(\w+://[^/]*/.*)(?<!%.)(\w)(/?)$", lambda m: f"{m[1]}%25{ord(m[2]):02X}{m[3]}", url, flags=re.A)


class Apt(Manager):
    version_order = staticmethod(dpkg_order)
    sources_folder = "/etc/apt/sources.list.d"
    source_patterns = ("/etc/apt/sources.list", f"{sources_folder}/*.list", f"{sources_folder}/*.sources")
    lock_message = r"Could not get lock|frontend lock|database lock"
    # Ubuntu's needrestart would restart services behind the rollout's back.
    environment: Mapping[str, str] = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}

    def installed(self) -> dict[str, list[str]]:
        whole = ("installed", "triggers-pending", "triggers-awaited")
        return {name: [version] for name, _want, state, version in dpkg_status(self.host) if state in whole}

    def half_installed(self) -> dict[str, str]:
        half = ("half-installed", "unpacked", "half-configured")
        return {name: version for name, _want, state, version in dpkg_status(self.host) if state in half}

    def held(self) -> set[str]:
        return {name for name, want, _state, _version in dpkg_status(self.host) if want == "hold"}

    def locks(self, changes: Sequence[Change], ours: Collection[str]) -> dict[Change, str]:
        theirs = self.held().difference(ours)
        return {(name, version): f"`apt-mark hold {name}`" for name, version in changes if name in theirs}

    def _pins(self, names: Iterable[str]) -> apt_pins.Pins | None:
        """The site's priorities for these packages. None where it bans and forces nothing."""
        asked = sorted(set(names))
        if not asked or not apt_pins.strong_files(self.host):
            return None
        ours = dict.fromkeys(self.host.glob(f"{apt_pins.FOLDER}/accel-fleet-*"))
        folder = self.copy_folder(apt_pins.FOLDER, "site-preferences", ours)
        return apt_pins.Pins(self.host, functools.partial(self._cache, "policy"), folder, asked)

    def bans(self, changes: Sequence[Change]) -> dict[Change, str]:
        pins = self._pins(name for name, version in changes if version)
        return {(name, v): pin for name, v in changes if pins and v and (pin := pins.ban(name, v))}

    def outranked(self, install: Mapping[str, str]) -> list[str]:
        pins = self._pins(install)
        return [rival for name, version in install.items() if pins and (rival := pins.rival(name, version))]

    def set_holds(self, hold: Mapping[str, str], release: Sequence[str]) -> None:
        root = (
            [] if self.host.live else ["-o", f"Dir={self.host.root}", "-o", f"DPkg::Options::=--root={self.host.root}"]
        )
        alone = [*_NO_SOURCES, "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]
        for verb, names in (("hold", list(hold)), ("unhold", list(release))):
            if names:
                self.must(f"{verb} {', '.join(names)}", ["apt-mark", *root, *alone, verb, *names])

    def key_path(self, name: str) -> str:
        return f"/etc/apt/keyrings/accel-fleet-{name}.gpg"

    def key_content(self, repository: Resource, keys: Sequence[Key]) -> bytes:
        return b"".join(key.packets for key in keys)

    def source(self, repository: Resource, key: str) -> tuple[str, str]:
        url = repository["url"]
        text = (
            f"# {url}, spelt so that apt takes another entry for it beside this one.\n"
            f"deb [signed-by={key}] {_in_list(url)} {repository.get('suite', '/')}\n"
        )
        return f"{self.sources_folder}/accel-fleet-{repository['id']}.list", text

    def pin(self, name: str, patterns: Sequence[str], version: str) -> tuple[str, str]:
        text = f"Package: {' '.join(patterns)}\nPin: version {version}*\nPin-Priority: 1001\n"
        return f"{apt_pins.FOLDER}/accel-fleet-{name}", text

    def copied(self, text: str) -> str:
        text = re.sub(_PLAIN_ENTRY, lambda entry: entry[1] + _in_list(entry[2]), text)
        if self.host.live:
            return text
        return re.sub(r"(?i)(signed-by(?:=|: *))/", lambda m: f"{m[1]}{self.host.root}/", text)

    def prepare(self, files: Mapping[str, str | None], unlocked: Iterable[str]) -> None:
        for name in ("lists/partial", "archives/partial"):
            os.makedirs(f"{self.folder}/{name}", exist_ok=True)
        settings = {
            "Dir::Etc::sourcelist": self.put(
                "sources.list", self.copied(self.host.read("/etc/apt/sources.list") or "")
            ),
            "Dir::Etc::sourceparts": self.copy_folder(self.sources_folder, "sources", files),
            "Dir::Etc::preferencesparts": self.copy_folder(apt_pins.FOLDER, "preferences", files),
            "Dir::State::lists": f"{self.folder}/lists",
            "Dir::State::status": self.host.path("/var/lib/dpkg/status"),
            "Dir::Cache": self.folder,
            "Dir::Cache::archives": f"{self.folder}/archives",
            "Dir::Cache::pkgcache": f"{self.folder}/pkgcache.bin",
            "Dir::Cache::srcpkgcache": f"{self.folder}/srcpkgcache.bin",
            "Acquire::Languages": "none",
            "Acquire::Retries": "3",
            "Acquire::IndexTargets::deb::DEP-11::DefaultEnabled": "false",
            "Acquire::IndexTargets::deb::CNF::DefaultEnabled": "false",
            "APT::Get::AutomaticRemove": "false",
            "Dpkg::Use-Pty": "false",
        }
        options = ["--force-confdef", "--force-confold"]
        if not self.host.live:
            settings["Dir"] = self.host.root
            options.append(f"--root={self.host.root}")
        if self.ca:
            settings["Acquire::https::CaInfo"] = str(self.put_trust())
        if self.checking:
            settings["Dir::Log::Planner"] = ""
        lines = [f"#clear {hook};" for hook in _UPDATE_HOOKS + (() if self.host.live else _DPKG_HOOKS)]
        lines += [f'{key} "{value}";' for key, value in settings.items()]
        self.put("apt.conf", "\n".join(lines + [f'DPkg::Options:: "{option}";' for option in options]) + "\n")

    def _apt(self, *words: str, program: str = "apt-get") -> list[str]:
        return [program, "-q", "-c", f"{self.folder}/apt.conf", *words]

    def refresh(self, repositories: Sequence[Resource]) -> None:
        result = self.call(self._apt("update"), INDEX_SECONDS)
        complaints = re.findall(r"^(?:E: .*|W: (?:Failed|GPG error|An error).*)$", result.err, re.MULTILINE)
        for repository in repositories:
            address = unquote(download.shown(repository["url"])).rstrip("/")
            ours = [line for line in complaints if address in unquote(line)]
            if ours:
                raise self.unreadable(repository, ours[0])
        self.warning = " ".join(complaints[:2]) or ("" if result.ok else result.reason)

    def _cache(self, *words: str) -> str:
        return self.call(self._apt(*words, program="apt-cache"), INDEX_SECONDS).out

    def available(self, names: Sequence[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, version in re.findall(
            r"^\s*([^\s:]+) \|\s*(\S+) \|.*Packages$", self._cache("madison", *names), re.M
        ):
            found.setdefault(name, []).append(version)
        return found

    def names(self, prefix: str) -> list[str]:
        return self._cache("pkgnames", prefix).split()

    def dependencies(self, name: str) -> dict[str, str]:
        stanzas = self._cache("show", name).split("\n\n")
        fields = [dict(re.findall(r"^(Version|Depends): (.*)$", stanza, re.MULTILINE)) for stanza in stanzas]
        return {one["Version"]: one.get("Depends", "") for one in fields if one}

    def with_dependencies(self, wanted: Transaction) -> Transaction:
        """The request, with each dependency that must have one exact version.

        Left to itself, apt takes the newest of each dependency, even where a package asks for one exact version.
        """
        install, todo, installed = dict(wanted.install), dict(wanted.install), self.installed()
        while todo:
            shown = self._cache("show", *(f"{name}={version}" for name, version in todo.items()))
            depends = ",".join(re.findall(r"^(?:Pre-)?Depends: (.*)$", shown, re.MULTILINE)).split(",")
            exact = [re.fullmatch(r"\s*(\S+) \(= (\S+)\)\s*", dependency) for dependency in depends]
            todo = {m[1]: m[2] for m in exact if m and m[1] not in install and installed.get(m[1]) != [m[2]]}
            offered = self.available(list(todo)) if todo else {}
            todo = {name: version for name, version in todo.items() if version in offered.get(name, [])}
            install.update(todo)
        return Transaction(install, [name for name in wanted.remove if name not in install])

    def _install(self, wanted: Transaction, *more: str) -> list[str]:
        words = [f"{name}={version}" for name, version in wanted.install.items()]
        return self._apt("install", *_CHANGES, *more, *words, *(f"{name}-" for name in wanted.remove))

    def _fix_broken_flag(self) -> list[str]:
        return ["--fix-broken"] if self.half_installed() else []

    def simulate(self, wanted: Transaction) -> Transaction:
        out = self.must(
            "resolve the packages", self._install(wanted, "--simulate", *self._fix_broken_flag()), INDEX_SECONDS
        )
        install = dict(re.findall(r"^(?:Inst|Conf) ([^\s:]+)\S* (?:\[\S+\] )?\((\S+)", out, re.MULTILINE))
        return Transaction(install, sorted(set(re.findall(r"^(?:Remv|Purg) ([^\s:]+)", out, re.MULTILINE))))

    def download(self, wanted: Transaction) -> None:
        argv = self._install(wanted, "--download-only", "-o", "Debug::NoLocking=true", *self._fix_broken_flag())
        self.must("download the packages from the repository", argv)

    def _resume(self) -> None:
        """Finish what a killed dpkg left. It may fail on the package that the coming transaction replaces."""
        if self.host.glob("/var/lib/dpkg/updates/[0-9]*"):
            self.call(["dpkg", f"--root={self.host.root}", "--force-confdef", "--force-confold", "--configure", "-a"])

    def commit(self, wanted: Transaction) -> None:
        self._resume()
        self.must("change the packages", self._install(wanted, *self._fix_broken_flag()))

    def purge(self, names: Sequence[str]) -> None:
        left = [name for name, _want, state, _v in dpkg_status(self.host) if name in names and state == "config-files"]
        if left:
            self.must("purge the packages", ["dpkg", f"--root={self.host.root}", "--purge", *left])

    def save(self, packages: Mapping[str, str], folder: str) -> Output:
        words = [f"{name}={version}" for name, version in packages.items()]
        return self.call(["env", f"--chdir={folder}", *self._apt("download", "-o", "APT::Sandbox::User=root", *words)])

    def saved(self, folder: str) -> dict[tuple[str, str], str]:
        files = {path: unquote(os.path.basename(path)).split("_") for path in glob.glob(f"{folder}/*_*_*.deb")}
        return {(parts[0], parts[1]): path for path, parts in files.items()}

    def commit_files(self, files: Sequence[str], remove: Sequence[str]) -> None:
        self._resume()
        argv = self._install(Transaction(remove=list(remove)), *_NO_SOURCES, *self._fix_broken_flag(), *files)
        self.must("put the earlier packages back", argv)
