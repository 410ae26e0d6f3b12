"""Manage packages with zypper. Holds are zypper's locks."""

from __future__ import annotations

import fnmatch
import glob
import os
import re
import shutil
from typing import Collection, Iterable, Mapping, Sequence
from xml.etree import ElementTree

from ..._errors import FleetError
from ..._host import Output, decode
from ..._installed import evr
from ..._resources import Resource
from ..._versions import rpm_order
from ..step import BUILD_SECONDS
from .base import INDEX_SECONDS, Change, Transaction
from .rpm import RpmManager

_LOCKS = "/etc/zypp/locks"
_LOCKED = r"^solvable_name:\s*(\S+)"
# Exit codes of a transaction that succeeded: a reboot or a restart of zypper is advised, or a repository was skipped.
_ADVICE = (102, 103, 106)


def _in_range(version: str, limit: str) -> bool:
    """Whether a version is within a lock's limit, such as `> 1.2-3`. A limit without a release ignores the release."""
    sign, _space, bound = limit.rpartition(" ")
    found, wanted = rpm_order(version if "-" in bound else version.rpartition("-")[0]), rpm_order(bound)
    if found == wanted:
        return sign in ("", "=", "==", "<=", ">=")
    return sign == "!=" or sign.startswith("<" if found < wanted else ">")


class Zypper(RpmManager):
    sources_folder = "/etc/zypp/repos.d"
    source_patterns = (f"{sources_folder}/*.repo",)
    lock_message = r"System management is locked"

    def held(self) -> set[str]:
        return set(re.findall(_LOCKED, self.host.value(_LOCKS), re.MULTILINE))

    def locks(self, changes: Sequence[Change], ours: Collection[str]) -> dict[Change, str]:
        """A lock keeps what it matches as it is, installed or not. One for a single repository is left to zypper."""
        found = {}
        for stanza in self.host.value(_LOCKS).split("\n\n"):
            fields = dict(re.findall(r"^(\w+):[ \t]*(.*\S)", stanza, re.MULTILINE))
            pattern, limit = fields.get("solvable_name", ""), fields.get("version", "")
            if "repo" in fields or fields.get("type", "package") != "package" or (pattern in ours and not limit):
                continue
            matching = [(name, version) for name, version in changes if fnmatch.fnmatchcase(name, pattern)]
            installed = self.installed() if matching and limit else {}
            for name, version in matching:
                versions = filter(None, [version, *installed.get(name, [])])
                if not limit or any(_in_range(one, limit) for one in versions):
                    found[name, version] = f"the lock `{f'{pattern} {limit}'.strip()}` in {_LOCKS}"
        return found

    def _root(self) -> list[str]:
        return [] if self.host.live else ["--installroot", self.host.root]

    def set_holds(self, hold: Mapping[str, str], release: Sequence[str]) -> None:
        root = [] if self.host.live else ["--root", self.host.root]
        for verb, names in (("addlock", list(hold)), ("removelock", list(release))):
            if names:
                self.must(f"{verb} {', '.join(names)}", ["zypper", "--non-interactive", *root, verb, *names])

    def source(self, repository: Resource, key: str) -> tuple[str, str]:
        path, text = super().source(repository, key)
        # zypper reads gpgcheck=0 as "check nothing"; its default accepts unsigned packages under a signed index.
        return path, text.replace("gpgcheck=0\n", "") + "type=rpm-md\nautorefresh=1\n"

    def prepare(self, files: Mapping[str, str | None], unlocked: Iterable[str]) -> None:
        repositories = self.copy_folder(self.sources_folder, "repos", files)
        if self.ca:
            self._trust(self.ca, repositories)
        dropped = set(unlocked)
        stanzas = self.host.value(_LOCKS).split("\n\n")
        kept = [stanza for stanza in stanzas if not dropped & set(re.findall(_LOCKED, stanza, re.MULTILINE))]
        locks = self.put("locks", "\n\n".join(kept) + "\n")
        settings = self.host.value("/etc/zypp/zypp.conf") + f"\n[main]\nlocksfile.path = {locks}\n"
        self.environment = {"ZYPP_CONF": self.put("zypp.conf", settings), "ZYPP_LOGFILE": f"{self.folder}/zypper.log"}

    def _trust(self, certificates: str, repositories: str) -> None:
        """Make the workspace's repositories trust the site's certificates.

        libzypp takes other certificates only by a parameter of the URL, from a folder with hashed names.
        """
        if not shutil.which("openssl"):
            raise FleetError("accel_ca_file needs the program openssl, which this host lacks. Install it.")
        folder = f"{self.folder}/trust"
        shutil.rmtree(folder, ignore_errors=True)
        os.makedirs(folder)
        for path in glob.glob("/etc/ssl/certs/????????.[0-9]"):
            os.symlink(path, f"{folder}/{os.path.basename(path)}")
        for certificate in re.findall(r"-----BEGIN.*?-----END CERTIFICATE-----\n", certificates, re.DOTALL):
            path = self.put("trust/next", certificate)
            name = self.host.must("read accel_ca_file", ["openssl", "x509", "-hash", "-noout", "-in", path]).strip()
            os.rename(path, f"{folder}/{name}.{len(glob.glob(f'{folder}/{name}.*'))}")
        for path in glob.glob(f"{repositories}/*.repo"):
            with open(path, "rb") as file:
                text = re.sub(
                    r"(?m)^baseurl\s*=\s*https://(?!.*ssl_capath=)\S+",
                    lambda url: f"{url[0]}{'&' if '?' in url[0] else '?'}ssl_capath={folder}",
                    decode(file.read()),
                )
            self.put(f"repos/{os.path.basename(path)}", text)

    def _zypper(self, *words: str, repositories: str = "repos") -> list[str]:
        # Trusting a key changes the RPM database. Check mode only reads versions, so it does without.
        trust = ["--no-gpg-checks"] if self.checking else []
        folders = ["--reposd-dir", f"{self.folder}/{repositories}", "--cache-dir", f"{self.folder}/cache"]
        return ["zypper", "--non-interactive", *self._root(), *folders, *trust, *words]

    def call(self, argv: Sequence[str], timeout: float = BUILD_SECONDS) -> Output:
        result = super().call(argv, timeout)
        return Output(0, result.out, result.err) if result.rc in _ADVICE else result

    def refresh(self, repositories: Sequence[Resource]) -> None:
        if not self.checking:
            for key in glob.glob(f"{self.folder}/keys/*"):
                self.must("trust a repository's key", ["rpm", f"--root={self.host.root}", "--import", key])
        result = self.call(self._zypper("refresh"), INDEX_SECONDS)
        for repository in repositories:
            if f"Skipping repository 'accel-fleet-{repository['id']}'" in result.err + result.out:
                raise self.unreadable(repository, result.reason)
        self.warning = "" if result.ok else result.reason

    def _xml(self, doing: str, *words: str) -> ElementTree.Element:
        result = self.call(self._zypper("--no-refresh", "--xmlout", *words), INDEX_SECONDS)
        try:
            tree = ElementTree.fromstring(result.out)
        except ElementTree.ParseError:
            raise self.failure(doing, result) from None
        # 104 is a search that found nothing.
        if not result.ok and (words[0], result.rc) != ("search", 104):
            said = [element.text for tag in ("description", "message") for element in tree.iter(tag) if element.text]
            raise self.failure(doing, Output(result.rc, "\n".join(said), result.err))
        return tree

    def available(self, names: Sequence[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        # With --match-exact, a * would stand for itself.
        exact = [] if any("*" in name for name in names) else ["--match-exact"]
        tree = self._xml("search the packages", "search", "--details", *exact, "--type", "package", *names)
        for solvable in tree.iter("solvable"):
            if "System Packages" not in solvable.get("repository", ""):
                found.setdefault(solvable.attrib["name"], []).append(evr(solvable.attrib["edition"]))
        return found

    def _install(self, wanted: Transaction, *more: str) -> list[str]:
        specs = [f"{name}={version}" for name, version in wanted.install.items()]
        if not specs and not any(word.endswith(".rpm") for word in more):
            return ["remove", "--no-clean-deps", *more, *wanted.remove]
        flags = ["--no-recommends", "--oldpackage", "--force-resolution", "--auto-agree-with-licenses"]
        return ["install", *flags, *more, *specs, *(f"!{name}" for name in wanted.remove)]

    def simulate(self, wanted: Transaction) -> Transaction:
        tree, outcome = self._xml("resolve the packages", *self._install(wanted, "--dry-run")), Transaction()
        for group in tree.iterfind("install-summary/*"):
            rows = {solvable.attrib["name"]: evr(solvable.attrib["edition"]) for solvable in group.iter("solvable")}
            if group.tag == "to-remove":
                outcome.remove += rows
            else:
                outcome.install.update(rows)
        return outcome

    def download(self, wanted: Transaction) -> None:
        if wanted.install:
            argv = self._zypper("--no-refresh", *self._install(wanted, "--download-only"))
            self.must("download the packages from the repository", argv)

    def commit(self, wanted: Transaction) -> None:
        self.must("change the packages", self._zypper("--no-refresh", *self._install(wanted)))

    def save(self, packages: Mapping[str, str], folder: str) -> Output:
        specs = [f"{name}={version}" for name, version in packages.items()]
        return self.call(self._zypper("--no-refresh", "--pkg-cache-dir", folder, "download", *specs))

    def commit_files(self, files: Sequence[str], remove: Sequence[str]) -> None:
        request = self._install(Transaction(remove=list(remove)), *files)
        # --disable-repositories would disable the one that zypper makes of these files too.
        os.makedirs(f"{self.folder}/none", exist_ok=True)
        self.must("put the earlier packages back", self._zypper(*request, repositories="none"))
