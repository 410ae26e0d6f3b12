"""A real lldpd for the switch of each rail. They run in the switches' namespace, from a copy of the nodes' image."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import threading
from pathlib import Path

from .errors import must
from .guest.files import put
from .switch import Switch

ROOT = Path("/run/lldp/root")


class Announcer:
    def __init__(self, switch: Switch, image: Path) -> None:
        self.switch, self.image = switch, image
        self.lock = threading.Lock()
        self.running: dict[int, tuple[str, subprocess.Popen[bytes]]] = {}

    def follow(self, archive: Path, rails: int) -> None:
        """Have each rail's daemon speak on the ports that are in its bridge now."""
        with self.lock:
            if not ROOT.exists():
                self._install(archive)
            links = json.loads(self.switch.inside(lambda: must("ip", "-j", "link")))
            for rail in range(rails):
                ports = [link for link in links if link.get("master") == f"rail{rail}"]
                settings = _settings(rail, {port["ifname"]: port["mtu"] for port in ports})
                before, process = self.running.get(rail, ("", None))
                if settings != before:
                    if process:
                        os.killpg(process.pid, signal.SIGKILL)
                        process.wait()
                    self.running[rail] = settings, self.switch.inside(lambda: _start(rail, settings))  # noqa: B023

    def _install(self, archive: Path) -> None:
        for name in ("root", "upper", "work"):
            (ROOT.parent / name).mkdir(parents=True)
        layers = f"lowerdir={self.image},upperdir={ROOT.parent}/upper,workdir={ROOT.parent}/work"
        must("mount", "-t", "overlay", "-o", layers, "overlay", ROOT)
        must("tar", "-C", ROOT, "--keep-directory-symlink", "-xf", archive)
        (ROOT / "dev/null").touch()
        must("mount", "--bind", "/dev/null", ROOT / "dev/null")
        for file, line in (("passwd", "_lldpd:x:900:900::/run/lldpd:/bin/false"), ("group", "_lldpd:x:900:")):
            with open(ROOT / "etc" / file, "a") as accounts:
                accounts.write(f"{line}\n")
        # lldpd's own helper would else become the image's user, who may not read the socket.
        os.chown(ROOT / "usr/sbin/lldpcli", 0, 0)


def _settings(rail: int, mtus: dict[str, int]) -> str:
    """lldpd does not tell its frame size by itself, so that goes as the TLV of IEEE 802.3."""
    lines = [f"system hostname leaf-{rail}", f"system chassisid leaf-{rail}", "lldp tx-interval 2", "lldp tx-hold 8"]
    lines += [f"system interface pattern {','.join(mtus) or 'none'}", "lldp portidsubtype ifname"]
    frame = "lldp custom-tlv oui 00,12,0f subtype 4 oui-info"
    lines += [f"ports {port} {frame} {mtu.to_bytes(2, 'big').hex(',')}" for port, mtu in mtus.items()]
    return "".join(f"configure {line}\n" for line in lines)


def _start(rail: int, settings: str) -> subprocess.Popen[bytes]:
    put(ROOT / f"run/rail{rail}.conf", settings)
    (ROOT / f"run/rail{rail}.socket").unlink(missing_ok=True)
    options = ["-d", "-u", f"/run/rail{rail}.socket", "-O", f"/run/rail{rail}.conf"]
    return subprocess.Popen(["chroot", ROOT, "/usr/sbin/lldpd", *options], start_new_session=True)
