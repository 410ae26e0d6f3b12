"""RPM packages by rpmbuild, and their signed index by createrepo_c."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

import yaml

from ..cache import cached
from ..errors import must
from ..guest.files import put
from .package import Package, Site, script_head
from .signing import key, keyring, sign

ARCH = "x86_64"
HEAD = """Name: lab
Version: 1
Release: 1
Summary: Stand-in packages of the accel.fleet lab
License: GPL-3.0-or-later
%global __os_install_post %{nil}
%global __arch_install_post %{nil}
%global __check_files %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w1.gzdio
%description
%{summary}
%install
cp -a %{_topdir}/files/. %{buildroot}
"""


def _parts(package: Package) -> tuple[str, str, str]:
    epoch, _, rest = package.version.rpartition(":")
    version, _, release = rest.rpartition("-")
    return epoch, version, release


def file_name(package: Package) -> str:
    _, version, release = _parts(package)
    return f"{package.name}-{version}-{release}.{ARCH}.rpm"


def _section(package: Package) -> str:
    epoch, version, release = _parts(package)
    lines = [f"%package -n {package.name}", f"Version: {version}", f"Release: {release}", "Summary: Stand-in"]
    lines += ["AutoReqProv: no", *[f"Epoch: {epoch}"] * bool(epoch)]
    for tag, items in {
        "Requires": package.depends,
        "Provides": package.provides,
        "Conflicts": package.conflicts,
        "Recommends": package.recommends,
        "Obsoletes": package.obsoletes,
    }.items():
        lines += [f"{tag}: {item}" for item in items]
    # As in the vendors' RPMs, a script that fails does not fail the transaction.
    lines += [f"%description -n {package.name}", "Stand-in", f"%post -n {package.name}"]
    lines += [f"PATH=$PATH:/usr/sbin\n{script_head(package)}{package.after_install}\nexit 0"]
    if package.before_install:
        lines += [f"%pre -n {package.name}", package.before_install]
    if package.before_change or package.before_removal:
        removal = f'[ "$1" = 0 ] || exit 0\n{package.before_removal}\nexit 0'
        lines += [f"%preun -n {package.name}", f"PATH=$PATH:/usr/sbin\n{package.before_change}\n{removal}"]
    lines += [f"%files -n {package.name}"]
    for path in package.files:
        lines.append(f"%config(noreplace) {path}" if path.startswith("/etc/") and package.keeps_settings else path)
    return "\n".join(lines) + "\n"


def _batches(packages: list[Package]) -> list[list[Package]]:
    """One spec can build many packages, if no two share a name or a path."""
    batches: list[tuple[list[Package], set[str]]] = []
    for package in packages:
        claims = {package.name, *package.files}
        batch = next((batch for batch in batches if not batch[1] & claims), None)
        if batch is None:
            batches.append(batch := ([], set()))
        batch[0].append(package)
        batch[1].update(claims)
    return [members for members, _ in batches]


def pool(site: Site) -> Path:
    """Every package of the site, signed."""

    def build(folder: Path) -> None:
        for batch in _batches(site.packages):
            with tempfile.TemporaryDirectory(prefix="rpm-", dir="/tmp") as top:
                os.mkdir(f"{top}/files")
                for path, text in (file for package in batch for file in package.files.items()):
                    put(f"{top}/files{path}", text, 0o755 if text.startswith("#!") else 0o644)
                    if text.startswith("-> "):
                        os.unlink(f"{top}/files{path}")
                        os.symlink(text[3:], f"{top}/files{path}")
                put(f"{top}/lab.spec", HEAD + "".join(map(_section, batch)))
                places = ["--define", f"_topdir {top}", "--define", f"_dbpath {top}/db"]
                must("rpmbuild", "--quiet", "-bb", "--nodeps", "--target", ARCH, *places, f"{top}/lab.spec")
                for package in batch:
                    shutil.move(f"{top}/RPMS/{ARCH}/{file_name(package)}", folder)
        with keyring(site.signer) as home:
            macros = [f"__gpg {shutil.which('gpg')}", f"_gpg_path {home}", f"_gpg_name {site.signer}@lab.invalid"]
            must("rpmsign", "--addsign", *(f"--define={macro}" for macro in macros), *os.listdir(folder), cwd=folder)

    public = (key(site.signer) / "public.asc").read_text()
    return cached("rpms", [site.packages, public, Path(__file__).read_text()], build)


def _streams(packages: list[Package]) -> str:
    """Module metadata: dnf hides a stream's packages until the stream is enabled."""
    members = defaultdict(list)
    for package in packages:
        epoch, version, release = _parts(package)
        for stream in package.streams:
            members[stream].append(f"{package.name}-{epoch or 0}:{version}-{release}.{ARCH}")
    documents = []
    for stream, artifacts in members.items():
        name, _, stream = stream.partition(":")
        data = {"name": name, "stream": stream, "version": 1, "context": "00000000", "arch": ARCH}
        data |= {"summary": "Stand-in", "description": "Stand-in", "license": {"module": ["MIT"]}}
        documents.append({"document": "modulemd", "version": 2, "data": {**data, "artifacts": {"rpms": artifacts}}})
    return yaml.safe_dump_all(documents, explicit_start=True, explicit_end=True)


def build(folder: Path, site: Site, offered: list[Package]) -> None:
    source = pool(site)
    for package in offered:
        os.link(source / file_name(package), folder / file_name(package))
    must("createrepo_c", "--quiet", "--no-database", "--workers=1", "--general-compress-type=gz", folder)
    if any(package.streams for package in offered):
        put(folder / "modules.yaml", _streams(offered))
        must("modifyrepo_c", "--mdtype=modules", folder / "modules.yaml", folder / "repodata")
        (folder / "modules.yaml").unlink()
    index = folder / "repodata/repomd.xml"
    sign(site.signer, index, index.with_suffix(".xml.asc"), "--armor", "--detach-sign")
    shutil.copy(key(site.signer) / "public.asc", index.with_suffix(".xml.key"))
