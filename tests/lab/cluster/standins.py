"""The one process that stands in for the synthetic nodes' kubelets and every operator."""

import contextlib
import importlib
import math
import pkgutil
import sys
import time
import traceback

from . import LabCluster, operators, workloads
from .api import ApiError
from .kubelet import Kubelet
from .real_nodes import RealNodes
from .world import World, now


def hooks(name):
    """The functions of one name among the operators and the workloads."""
    modules = [
        importlib.import_module(f"{package.__name__}.{each.name}")
        for package in (operators, workloads)
        for each in pkgutil.iter_modules(package.__path__)
    ]
    return [getattr(module, name) for module in modules if hasattr(module, name)]


class Guard:
    """Keeps one object's trouble from holding up the others, and asks for another round."""

    def __init__(self):
        self.reported = set()
        self.retry_at = math.inf

    @contextlib.contextmanager
    def __call__(self):
        try:
            yield
        except Exception as error:
            self.retry_at = time.monotonic() + 2
            if str(error) not in self.reported and not (isinstance(error, ApiError) and error.status in (404, 409)):
                self.reported.add(str(error))
                print(now(), traceback.format_exc())


def main(folder):
    cluster = LabCluster(folder)
    world = World(cluster.api, cluster.folder, cluster.settings["shape"])
    guard = Guard()
    kubelet = Kubelet(world, cluster.settings["ports"]["kubelet"], hooks("run"), hooks("resources"), guard)
    real_nodes = RealNodes(world, kubelet)
    controllers = hooks("reconcile")
    world.watch()
    while (cluster.folder / "cluster.json").exists():
        world.read_nodes()
        with guard():
            real_nodes.watch_sockets()
        if not world.changed.wait(0.4) and time.monotonic() < guard.retry_at:
            continue
        time.sleep(0.15)  # Fold a burst of events into one round.
        world.changed.clear()
        guard.retry_at = math.inf
        world.read_nodes()
        kubelet.reconcile()
        real_nodes.reconcile(guard)
        for reconcile in controllers:
            with guard():
                reconcile(world)


if __name__ == "__main__":
    main(sys.argv[1])
