"""Read GRUB's configuration without running any of it."""

from __future__ import annotations

import contextlib
import re
import shlex

from .._errors import FleetError
from .._host import Host
from .._versions import order, rpm_order

DEFAULTS = "/etc/default/grub"
DROP_INS = "/etc/default/grub.d"
# Where the signed modules' guard keeps its choice of kernel. The kernel playbook's own file sorts after it.
GUARD = f"{DROP_INS}/zz-accel-fleet-guard.cfg"
ARGUMENT_VARIABLES = ("GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT")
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


def appended(value: str, words: str) -> str:
    """An assignment's value, as the shell spells it, with more words at its end."""
    quoted = value[-1:] in ("'", '"')
    body, quote = (value[:-1], value[-1]) if quoted else (f'"{value}', '"')
    space = " " if len(body) > 1 else ""
    return f"{body}{space}{words}{quote}"


def entry_arguments(host: Host) -> str:
    """The arguments of the default boot entry, by grubby."""
    info = host.ask("grubby", "--info=DEFAULT")
    if not info.ok:
        raise FleetError(f"Could not read the boot entry: {info.reason}")
    match = re.search(r'^args="?(.*?)"?$', info.out, re.MULTILINE)
    return " ".join(match.group(1).split()) if match else ""


def installed_kernels(host: Host) -> list[str]:
    """The releases of the installed kernels, oldest first."""
    images = [path.split("-", 1)[1] for name in ("vmlinuz", "Image") for path in host.glob(f"/boot/{name}-*")]
    return sorted({release for release in images if host.exists(f"/lib/modules/{release}")}, key=rpm_order)


def kernel_series(release: str) -> tuple[list[int], list[str]]:
    """What a kernel's patch releases have in common: the first two numbers, and the flavour."""
    return order(release)[:2], re.findall(r"[a-z]+", release)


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


def entry_of(host: Host, kernel: str) -> str | None:
    """The value of GRUB_DEFAULT that starts this kernel, whichever others are installed later."""
    entries = [ids for _numbers, ids, release in menu(host) if release == kernel]
    return next((ids for ids in entries if kernel in ids and "recovery" not in ids), None)


def next_kernel(host: Host, without: str | None = None) -> str | None:
    """The kernel that a reboot would start, or None where the machine boots one from elsewhere.

    `without` is a drop-in to leave out of account.
    """
    kernels = installed_kernels(host)
    if host.live and host.which("grubby"):
        default = host.ask("grubby", "--default-kernel").out
    else:
        default = chosen_once(host) or lasting_default(host, without)
        by_path = {path: release for numbers, ids, release in menu(host) for path in (numbers, ids)}
        default = by_path.get(default, default)
    named = [release for release in kernels if release in default]
    if named:
        return max(named, key=len)
    return kernels[-1] if kernels else None


def _settings_files(host: Host) -> list[str]:
    return [DEFAULTS, *host.glob(f"{DROP_INS}/*.cfg")]


def _saved(host: Host) -> dict[str, str]:
    environment = "".join(host.value(f"{folder}/grubenv") + "\n" for folder in _FOLDERS)
    return dict(re.findall(r"^(\w+)=(.+)$", environment, re.MULTILINE))


def chosen_once(host: Host) -> str | None:
    """The entry that grub-reboot has chosen for the next boot alone."""
    return _saved(host).get("next_entry")


def lasting_default(host: Host, without: str | None = None) -> str:
    """The entry that GRUB starts when none is chosen for one boot alone. `without` is a drop-in to ignore."""
    default = "0"
    for path in _settings_files(host):
        if path == without:
            continue
        for match in assignments(path, host.value(path), "GRUB_DEFAULT"):
            default = "".join(shlex.split(match["value"]))
    return _saved(host).get("saved_entry", "0") if default == "saved" else default


def next_arguments(host: Host) -> dict[str, str]:
    """The next boot's kernel arguments by the place that gives them. With no menu to read, they are the present ones.

    GRUB's settings count beside its menu, since any update of a kernel writes them into it.
    """
    if host.live and host.which("grubby"):
        with contextlib.suppress(FleetError):
            return {"the default boot entry (see grubby --info=DEFAULT)": entry_arguments(host)}
    running = {"the kernel's command line": host.value("/proc/cmdline")}
    return {**_configured_arguments(host), **(host.recall(menu_arguments) or running)}


def menu_arguments(host: Host) -> dict[str, str]:
    """The menu's file, with the arguments that it gives the next kernel. Empty where no menu has that kernel."""
    entry = rf"^\s*linux(?:efi|16)?\s+\S*/(?:vmlinuz|Image)-{re.escape(next_kernel(host) or '')}(\s.*)?$"
    for path in (f"{folder}/grub.cfg" for folder in _FOLDERS):
        line = re.search(entry, host.value(path), re.MULTILINE)
        if line:
            return {path: line[1] or ""}
    return {}


def _configured_arguments(host: Host) -> dict[str, str]:
    """The arguments that are left once the shell has read all of GRUB's settings, by the file that gave them."""
    values: dict[str, list[tuple[str, str]]] = {name: [] for name in ARGUMENT_VARIABLES}
    for path in _settings_files(host):
        for name in ARGUMENT_VARIABLES:
            for match in re.finditer(_ASSIGNMENT.format(name=name), host.value(path), re.MULTILINE):
                earlier, values[name] = dict(values), []
                for word in re.sub("[\"']", "", match["value"]).split():
                    values[name] += earlier.get(word.strip("${}"), [(path, word)])
    found: dict[str, str] = {}
    for path, word in (pair for pairs in values.values() for pair in pairs):
        found[path] = f"{found.get(path, '')} {word}"
    return found
