"""How each fault of the campaign is brought about, and mended."""

import contextlib
import os
import signal
import threading
from pathlib import Path

PODS = "/api/v1/namespaces/default/pods"


class Strikes:
    """A method for each fault. `process` is the ansible-playbook under test, and `version` the driver it installs."""

    def __init__(self, lab, proxy):
        self.lab, self.proxy = lab, proxy
        (self.node,) = lab.nodes
        self.process = self.version = None
        self.kubelet_masked = False

    def mend(self):
        self.proxy.heal()
        self.lab.mirror.heal()
        self.node.clear_faults()
        self.node.power_on()
        if self.kubelet_masked:
            self.node.out("systemctl unmask kubelet && systemctl start kubelet")
            self.kubelet_masked = False
        if self.lab.cluster.api.items(PODS):
            self.lab.cluster.kubectl("delete", "pods", "--all", "--grace-period=1")

    def hold_the_drain(self):
        """A drain waits for a pod that has no controller."""
        container = {"name": "job", "image": "localhost/lab:1", "command": ["sleep", "3600"]}
        spec = {"nodeName": self.node.name, "containers": [container]}
        self.lab.cluster.api.post(PODS, {"metadata": {"name": "job"}, "spec": spec})

    def controller_killed(self):
        """Its forks leave the process group, so they are found by descent."""
        for pid in list(family(self.process.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def controller_killed_over_a_pod(self):
        self.controller_killed()

    def only_its_main_process_killed(self):
        self.process.kill()

    def ssh_cut(self):
        self.node.cut_ssh()

    def node_reset(self):
        self.node.reset(wait=False)

    def install_killed(self):
        self.node.fault("install_hangs", f"nvidia-kernel-common-{self.version[:3]}")
        threading.Thread(target=self.node.kill_installer, daemon=True).start()

    def package_lock(self):
        self.node.fault("package_lock")

    def disk_full(self):
        self.node.fault("disk_full", "/var/lib/accel-fleet")

    def disk_full_in_etc(self):
        self.node.fault("disk_full", "/etc/apt/preferences.d")

    def repository_down(self):
        self.lab.mirror.fail(None)

    def repository_429(self):
        self.lab.mirror.fail(429)

    def repository_503(self):
        self.lab.mirror.fail(503)

    def api_down(self):
        self.proxy.fail(None)

    def api_down_from_the_cordon(self):
        self.proxy.fail(None, trigger=rb'"unschedulable": ?true')

    def api_down_from_the_uncordon(self):
        self.proxy.fail(None, trigger=rb'"unschedulable": ?null')

    def api_500(self):
        self.proxy.fail(500)

    def api_429_briefly(self):
        self.proxy.fail(429, times=3)

    def api_503_briefly(self):
        self.proxy.fail(503, times=3)

    def build_fails(self):
        self.node.fault("build_fails", self.version)

    def load_fails(self):
        self.node.fault("load_fails", self.version)

    def never_returns(self):
        self.node.fault("never_returns")

    def kubelet_stays_down(self):
        """It runs on until the reboot."""
        self.node.out("systemctl mask kubelet")
        self.kubelet_masked = True


def family(pid):
    yield pid
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in file.read_text().split():
                yield from family(int(child))
