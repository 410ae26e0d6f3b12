"""Read GRUB's configuration without running any of it."""

from __future__ import annotations

import re
import shlex

from .._errors import FleetError
from .._host import Host
from .._versions import order

DEFAULTS = "/etc/default/grub"
DROP_INS = "/etc/default/grub.d"
_FOLDERS = ("/boot/grub", "/boot/grub2")
_ASSIGNMENT = (
    r"""^[ \t\ufeff]*(?:export[ \t]+)?{name}=(?P<value>(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s"';])*)(?P<rest>.*)$"""
)


def assignments(path: str, text: str, name: str) -> list[re.Match[str]]:
    """The assignments to a shell variable. Words after the value are refused: GRUB would run them as a command."""
    found = list(re.finditer(_ASSIGNMENT.format(name=name), text, re.MULTILINE))
    for match in found:
        if match["rest"].strip() and not match["rest"].strip().startswith(("#", ";")):
            line = text.count("\n", 0, match.start()) + 1
            raise FleetError(
                f"{path}, line {line}: '{match['rest'].strip()}' stands outside the quotes of {name}, so GRUB would "
                "not pass it to the kernel. Move it inside the quotes."
            )
    return found


def entry_arguments(host: Host) -> str:
    """The arguments of the default boot entry, by grubby."""
    info = host.ask("grubby", "--info=DEFAULT")
    if not info.ok:
        raise FleetError(f"Could not read the boot entry: {info.reason}")
    match = re.search(r'^args="?(.*?)"?$', info.out, re.MULTILINE)
    return " ".join(match.group(1).split()) if match else ""


def installed_kernels(host: Host) -> list[str]:
    """Oldest first."""
    images = [path.split("-", 1)[1] for name in ("vmlinuz", "Image") for path in host.glob(f"/boot/{name}-*")]
    return sorted({release for release in images if host.exists(f"/lib/modules/{release}")}, key=order)


def menu(host: Host) -> list[tuple[str, str, str]]:
    """Each boot entry as (path of numbers, path of ids or titles, kernel release)."""
    text = next(filter(None, (host.value(f"{folder}/grub.cfg") for folder in _FOLDERS)), "")
    entries, counts, names, blocks = [], [-1], [""], []
    for line in map(str.strip, text.splitlines()):
        if line.endswith("{"):
            blocks.append(line.split()[0])
        if line.startswith(("menuentry ", "submenu ")):
            quoted = re.findall(r"""'([^']*)'|"([^"]*)\"""", line)
            counts[-1] += 1
            names[-1] = "".join(quoted[-1]) if quoted else ""
            if line.startswith("submenu "):
                counts, names = [*counts, -1], [*names, ""]
        elif line == "}" and blocks and blocks.pop() == "submenu":
            counts, names = counts[:-1], names[:-1]
        image = re.match(r"linux(?:efi|16)?\s+\S*/(?:vmlinuz|Image)-(\S+)", line)
        if image:
            entries.append((">".join(map(str, counts)), ">".join(names), image.group(1)))
    return entries


def next_kernel(host: Host) -> str | None:
    """The kernel that a reboot would start, or None where the machine boots one from elsewhere."""
    kernels = installed_kernels(host)
    if host.live and host.which("grubby"):
        default = host.ask("grubby", "--default-kernel").out
    else:
        default = _default_entry(host)
        by_path = {path: release for numbers, ids, release in menu(host) for path in (numbers, ids)}
        default = by_path.get(default, default)
    named = [release for release in kernels if release in default]
    return max(named, key=len) if named else kernels[-1] if kernels else None


def _default_entry(host: Host) -> str:
    default = "0"
    for path in (DEFAULTS, *host.glob(f"{DROP_INS}/*.cfg")):
        for match in assignments(path, host.value(path), "GRUB_DEFAULT"):
            default = "".join(shlex.split(match["value"]))
    environment = "".join(host.value(f"{folder}/grubenv") + "\n" for folder in _FOLDERS)
    saved = dict(re.findall(r"^(\w+)=(.+)$", environment, re.MULTILINE))
    return saved.get("next_entry") or (saved.get("saved_entry", "0") if default == "saved" else default)
