"""Debian packages and their signed index. They are packed here: dpkg-deb would cost a process for each."""

from __future__ import annotations

import gzip
import hashlib
import io
import re
import tarfile
from pathlib import Path, PurePosixPath

from ..guest.files import put
from .package import Package, Site, script_head
from .signing import sign

# One date for every index, so that apt also takes one from which a package was withdrawn.
DATE = "Mon, 01 Jan 2024 00:00:00 UTC"
STAMP = 1704067200
ARCHITECTURES = ("amd64", "arm64")


def tarball(files: dict[str, str], prefix: str = ".") -> bytes:
    buffer = io.BytesIO()
    folders = {str(folder) for path in files for folder in PurePosixPath(path).parents}
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path in sorted(folders | files.keys()):
            entry, text = tarfile.TarInfo(prefix + path), files.get(path, "")
            data = text.encode(errors="surrogateescape")
            entry.mtime, entry.mode = STAMP, 0o755 if path in folders or text.startswith("#!") else 0o644
            if path in folders:
                entry.type = tarfile.DIRTYPE
            elif text.startswith("-> "):
                entry.type, entry.linkname = tarfile.SYMTYPE, text[3:]
            else:
                entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)


def _control(package: Package) -> str:
    def relations(items: list[str]) -> str:
        return ", ".join(re.sub(r" ([<=>]+ \S+)", r" (\1)", item) for item in items)

    fields = {
        "Package": package.name,
        "Version": package.version,
        "Architecture": "all",
        "Maintainer": "The lab <lab@lab.invalid>",
        "Installed-Size": "16",
        "Depends": relations(package.depends),
        "Recommends": relations(package.recommends),
        "Provides": relations(package.provides),
        "Conflicts": relations(package.conflicts),
        "Replaces": relations([*package.conflicts, *package.obsoletes]),
        "Description": "Stand-in package of the accel.fleet lab",
    }
    return "".join(f"{key}: {value}\n" for key, value in fields.items() if value)


def file_name(package: Package) -> str:
    return f"{package.name}_{package.version}_all.deb"


def pack(package: Package) -> bytes:
    control = {
        "/control": _control(package),
        "/postinst": f'#!/bin/sh -e\n[ "$1" = configure ] || exit 0\n{script_head(package)}{package.after_install}\n',
    }
    if package.before_install:
        control["/preinst"] = f'#!/bin/sh -e\n[ "$1" != abort-upgrade ] || exit 0\n{package.before_install}\n'
    if package.before_change or package.before_removal:
        removal = f'[ "$1" = remove ] || exit 0\n{package.before_removal}\n'
        control["/prerm"] = f"#!/bin/sh -e\n{package.before_change}\n{removal}"
    if settings := [path for path in package.files if path.startswith("/etc/") and package.keeps_settings]:
        control["/conffiles"] = "\n".join(settings) + "\n"
    members = {"debian-binary": b"2.0\n", "control.tar.gz": tarball(control), "data.tar.gz": tarball(package.files)}
    archive = b"!<arch>\n"
    for name, data in members.items():
        archive += f"{name:<16}{STAMP:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode()
        archive += data + b"\n" * (len(data) % 2)
    return archive


def build(folder: Path, site: Site, offered: list[Package]) -> None:
    flat, stanzas = site.layout == "flat", []
    for package in offered:
        data, name = pack(package), f"{'.' if flat else 'pool'}/{file_name(package)}"
        put(folder / name, data)
        digest = hashlib.sha256(data).hexdigest()
        stanzas.append(f"{_control(package)}Filename: {name}\nSize: {len(data)}\nSHA256: {digest}\n")
    index = "\n".join(stanzas).encode()
    top = folder if flat else folder / "dists" / site.layout
    release = f"Origin: {site.signer}\nLabel: {site.signer}\nDate: {DATE}\nArchitectures: {' '.join(ARCHITECTURES)}\n"
    release += "SHA256:\n" if flat else f"Suite: {site.layout}\nCodename: {site.layout}\nComponents: main\nSHA256:\n"
    for place in [""] if flat else [f"main/binary-{arch}/" for arch in ARCHITECTURES]:
        for name, data in {f"{place}Packages": index, f"{place}Packages.gz": gzip.compress(index, mtime=0)}.items():
            put(top / name, data)
            release += f" {hashlib.sha256(data).hexdigest()} {len(data)} {name}\n"
    put(top / "Release", release)
    sign(site.signer, top / "Release", top / "InRelease", "--clearsign")
    sign(site.signer, top / "Release", top / "Release.gpg", "--detach-sign", "--armor")
