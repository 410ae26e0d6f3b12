"""The stand-in operators' part on nodes that have a real kubelet.

An operand there is a real container that idles. Its init container waits for the verdict that the stand-in kubelet
would have acted on. While a device plugin's pod is ready, a real device plugin serves that node's kubelet.

NVIDIA's answers as NVIDIA/k8s-device-plugin 1b826acc6 does, with the settings that NVIDIA/gpu-operator 10ee5b363 gives
it. The others' hand over device files.
"""

import functools
import uuid

from ..guest.files import put
from ..node import Node
from . import operands
from .device_plugin import Allocation, DevicePlugin
from .operators import gpu
from .shapes import is_real
from .world import dig, labels

NVIDIA_KIND = "k8s.device-plugin.nvidia.com/gpu"
# By a resource's name: the device files of which each device has one, and those that come with any.
FILES = {
    "amd.com/gpu": ("/dev/dri/renderD*", "/dev/kfd"),
    "habana.ai/gaudi": ("/dev/accel/accel[0-9]*", ""),
}
RDMA_FILES = "/dev/infiniband/*"
# In the folder that a node shares with the lab.
SOCKETS = "kubelet/device-plugins"


class RealNodes:
    def __init__(self, world, kubelet):
        self.world, self.kubelet = world, kubelet
        self.plugins = {}  # By node and resource: what it was started for, and the plugin.
        self.sockets = {}

    def _machine(self, name):
        """The lab's handle on a node, whose state file the cluster has a link to."""
        state = (self.world.folder / "nodes" / f"{name}.json").resolve()
        return Node(state.parents[3], name)

    def _real(self):
        return {name: node for name, node in self.world.nodes.items() if is_real(node)}

    def watch_sockets(self):
        """A kubelet that starts makes its socket anew, and every plugin has to register again."""
        sockets = {}
        for name, node in self._real().items():
            for socket in self._machine(name).shared.glob(f"{SOCKETS}/kubelet.sock") if node["up"] else ():
                sockets[name] = (node["boot_id"], socket.stat().st_ctime_ns)
        if sockets != self.sockets:
            self.sockets = sockets
            self.world.changed.set()

    def reconcile(self, guard):
        real, wanted = self._real(), {}
        for pod in self.world.list("pods"):
            if (node := real.get(pod["spec"].get("nodeName"))) and node["up"] and operands.ROLE in labels(pod):
                with guard():
                    self._give_verdict(pod, node)
        for name in self.sockets.keys() & real.keys():
            with guard():
                for resource, count in self.kubelet.offered(real[name]).items():
                    hook = gpu.missing_hook(self.world, real[name])
                    wanted[name, resource] = (self.sockets[name], int(count), self._strategies(), hook)
        for key, (reason, plugin) in list(self.plugins.items()):
            if wanted.get(key) != reason:
                plugin.stop()
                del self.plugins[key]
        for (name, resource), reason in wanted.items():
            if (name, resource) not in self.plugins:
                with guard():
                    self.plugins[name, resource] = (reason, self._start(name, resource, reason[1]))

    def _give_verdict(self, pod, node):
        outcome = self.kubelet.outcome(pod, node)
        failed = outcome.exit_code or outcome.waiting == "CrashLoopBackOff"
        verdict = "fail" if failed else "wait" if outcome.waiting else "run"
        text = f"{verdict} {' '.join((outcome.log or outcome.message).split())}\n"
        file = self._machine(node["name"]).shared / "boot/verdicts" / pod["metadata"]["uid"]
        if file.parent.exists() and (not file.exists() or file.read_text() != text):
            put(file, text, 0o644)

    def _strategies(self):
        """How NVIDIA's plugin names a container's devices to the runtime."""
        spec = dig(operands.oldest(self.world.list("clusterpolicies.nvidia.com")), "spec", {})
        return operands.plugin_environment(spec)["DEVICE_LIST_STRATEGY"].split(",")

    def _start(self, name, resource, count):
        machine = self._machine(name)

        def files(pattern):
            return machine.run(f"ls -d {pattern}").stdout.split() if pattern else []

        if resource.startswith(("nvidia.com/gpu", "nvidia.com/mig-")):
            strategies = self._strategies()
            hook = gpu.missing_hook(self.world, self.world.nodes[name]) or ""
            cdi = f" --cdi {hook}" if any(strategy.startswith("cdi-") for strategy in strategies) else ""
            devices = dict(map(str.split, machine.out(f"/opt/lab/bin/nvidia-device-plugin{cdi}").splitlines()))
            allocate = functools.partial(_for_nvidia, strategies, devices, files("/dev/nvidiactl /dev/nvidia-uvm"))
        else:
            own, common = FILES.get(resource, ("", RDMA_FILES))
            devices = files(own) or [resource]
            allocate = functools.partial(_as_files, files(common))
        # Time slices, MIG instances and a shared NIC are more devices than there are cards.
        cards = list(devices)
        ids = cards[:count] if count <= len(cards) else [f"{cards[n % len(cards)]}::{n}" for n in range(count)]
        return DevicePlugin(machine.shared / SOCKETS, resource, ids, allocate)


def _cards(ids):
    return sorted({device.partition("::")[0] for device in ids})


def _as_files(common, ids):
    return Allocation(files=(*common, *(card for card in _cards(ids) if card.startswith("/dev/"))))


def _for_nvidia(strategies, files, common, ids):
    gpus = _cards(ids)
    names = tuple(f"{NVIDIA_KIND}={card}" for card in gpus)
    annotation = {f"cdi.k8s.io/nvidia-device-plugin_{uuid.uuid4()}": ",".join(names)}
    only_cdi = all(strategy.startswith("cdi-") for strategy in strategies)
    return Allocation(
        environment={"NVIDIA_VISIBLE_DEVICES": ",".join(gpus)} if "envvar" in strategies else {},
        files=() if only_cdi else (*common, *(files[card] for card in gpus)),
        annotations=annotation if "cdi-annotations" in strategies else {},
        cdi_devices=names if "cdi-cri" in strategies else (),
    )
