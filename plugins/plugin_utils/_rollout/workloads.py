"""Taking a host out of service and putting it back: on Kubernetes, and off it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ...module_utils._errors import FleetError
from ...module_utils._facts.stack import DRAINED
from .._base.nested import dig
from .._base.waiting import abridged, wait_for
from .._config.policy import Policy
from .._disruption.cordon import Cordon, devices, read_mark
from .._disruption.drain import Drain
from .._disruption.errors import Deferred, check_alive
from .._disruption.handover import move_operators_off
from .._kube.client import ApiError, Cluster
from .._kube.objects import condition
from .._kube.record import read_owners
from .census import census
from .hook import load_hook
from .machine import Machine

Result = Mapping[str, Any]

STILL_BUSY = 75
_MARK = '[ -e "$1" ] || { echo "$2" > "$1" && sync "$1"; }'
_LATER = "Run again later, name a daemon that does no work in accel_drain_ignore"


class Workloads(Protocol):
    def is_out(self, plan: Result) -> bool:
        """Whether an earlier run left the host out of service."""

    def was_touched(self, plan: Result) -> bool:
        """Whether an earlier run may have begun to change the host."""

    def takes_work(self, plan: Result) -> bool:
        """Whether the host is open to new jobs, so that some may have started since an earlier drain."""

    def take_out(self, plan: Result) -> None:
        """Take the host out of service, and return once nothing runs on it."""

    def refuse_if_busy(self, result: Result) -> None:
        """Raise Deferred if the accelerators are in use by processes that a drain does not end."""

    def hardware(self, plan: Result) -> dict[str, int]:
        """The host's device counts from when it was last in service."""

    def await_ready(self, result: Result) -> None:
        """Wait until the host could take work again."""

    def put_back(self) -> str:
        """Return the host to service. The result is empty, or a remark if someone else still keeps it out."""

    def leave_out(self, reason: str) -> str:
        """Leave the host out of service, and return a sentence that tells the user its state."""


class Pods:
    """The workloads of a Kubernetes Node."""

    def __init__(self, cluster: Cluster, node: str, host: str, policy: Policy, progress: Callable[[str], None]) -> None:
        self.cordon = Cordon(cluster, node)
        self.drain = Drain(cluster, node, policy, progress)
        self.host = host
        self.timeout = policy.ready_timeout
        self.ignored = policy.drain_ignore
        self.progress = progress
        self.expects_devices = True

    def is_out(self, plan: Result) -> bool:
        return bool(read_mark(self.cordon.node()))

    def was_touched(self, plan: Result) -> bool:
        return bool(read_mark(self.cordon.node()).get("touched"))

    def takes_work(self, plan: Result) -> bool:
        return not dig(self.cordon.node(), "spec", "unschedulable")

    def refuse_if_busy(self, result: Result) -> None:
        if processes := _named([process for process in result["busy"] if not process.get("pod")], self.ignored):
            raise Deferred(f"Its accelerators are in use outside Kubernetes, by {processes}. {_LATER}, or stop it.")

    def hardware(self, plan: Result) -> dict[str, int]:
        return dict(read_mark(self.cordon.node()).get("hardware", census(plan)))

    def take_out(self, plan: Result) -> None:
        self.refuse_if_busy(plan)
        self.cordon.place(self.host, census(plan))
        self.progress("cordoned; draining")
        self.drain.run()
        self.cordon.note(touched=True)
        move_operators_off(self.cordon.cluster, self.cordon.name, plan["owners"], self.timeout, self.progress)

    def await_ready(self, result: Result) -> None:
        """Wait until the Node is Ready and offers its devices again.

        Pods admitted before the device plugin has registered fail for good.
        """
        self.progress("verified; waiting for its Node")
        node = self.cordon.node()
        # Expect no devices if a component has just passed to an operator: the operators' stage runs later.
        recorded = read_owners(node)
        handed_over = any(now == "operator" and recorded.get(name) == "host" for name, now in result["owners"].items())
        wanted = read_mark(node).get("devices", {}) if self.expects_devices and not handed_over else {}
        boot_id = result["ansible_facts"]["accel"]["boot_id"]

        def blockers() -> list[str]:
            check_alive()
            try:
                node = self.cordon.node()
            except ApiError as error:
                return [str(error)]
            if dig(node, "status", "nodeInfo", "bootID") != boot_id:
                return ["its kubelet has not reported since the reboot"]
            if (ready := condition(node, "Ready")).get("status") != "True":
                return [f"it is not Ready ({ready.get('message') or 'no reason given'})"]
            offered = devices(node)
            return [
                f"it offers {offered.get(key, 0)} of {n} {key}" for key, n in wanted.items() if offered.get(key, 0) < n
            ]

        wait_for(f"Node {self.cordon.name}", blockers, self.timeout, self.progress)

    def put_back(self) -> str:
        return "" if self.cordon.lift() else "someone else's cordon is kept"

    def leave_out(self, reason: str) -> str:
        try:
            self.cordon.note(reason=reason[:1000])
            if self.takes_work({}):
                return "Someone has uncordoned the node, and it is left so."
        except ApiError:
            return "Its Node could not be updated; the next run takes it up."
        return "The node stays cordoned."


class Processes:
    """The workloads of a host outside Kubernetes, with or without a drain hook."""

    def __init__(self, machine: Machine, policy: Policy, options: Mapping[str, Any]) -> None:
        self.machine = machine
        self.hook = load_hook(policy)
        self.timeout = policy.protected_timeout
        self.ignored = policy.drain_ignore
        self.options = options

    def is_out(self, plan: Result) -> bool:
        return bool(self.hook and dig(plan, "ansible_facts", "accel", "stack", "drained"))

    def was_touched(self, plan: Result) -> bool:
        return self.is_out(plan)

    def takes_work(self, plan: Result) -> bool:
        return not self.is_out(plan)

    def refuse_if_busy(self, result: Result) -> None:
        if processes := _named(result["busy"], self.ignored):
            raise Deferred(f"Its accelerators are in use by {processes}. {_LATER}, or set accel_drain_hook.")

    def hardware(self, plan: Result) -> dict[str, int]:
        if not self.is_out(plan):
            return census(plan)
        try:
            return dict(json.loads(self.machine.shell('cat "$1"', DRAINED)["stdout"]))
        except (ValueError, TypeError):
            return {}

    def take_out(self, plan: Result) -> None:
        if self.hook:
            # The file tells the next run to resume the host, should this one be killed.
            self._must("Marking the host as drained", _MARK, DRAINED, json.dumps(census(plan)))
            self.machine.task.progress(f"waiting up to {self.timeout} s for the drain hook")
            self._must("The drain hook", self.hook, "drain", str(self.timeout))
        self.refuse_if_busy(self.machine.plan(**self.options) if self.hook else plan)

    def await_ready(self, result: Result) -> None:
        """Wait for nothing: outside Kubernetes, a verified host is ready."""

    def put_back(self) -> str:
        if self.hook:
            self._must("The resume hook", self.hook, "resume")
            self._must("Marking the host as resumed", 'rm -f "$1"', DRAINED)
        return ""

    def leave_out(self, reason: str) -> str:
        return "The host stays drained." if self.hook else ""

    def _must(self, what: str, script: str, *arguments: str) -> None:
        outcome = self.machine.shell(script, *arguments)
        said = " ".join((outcome["stdout"] + outcome["stderr"]).split())[-300:]
        if outcome["rc"] == STILL_BUSY and arguments[0] == "drain":
            raise Deferred(f"Jobs outlasted accel_protected_timeout ({self.timeout} s). {said}".strip())
        if outcome["rc"]:
            raise FleetError(f"{what} failed with status {outcome['rc']}: {said}")


def _named(processes: list[Result], ignored: tuple[str, ...]) -> str:
    """List the processes for a message, without the ignored ones.

    Names are compared by their first 15 characters, which is all that the kernel keeps.
    """
    jobs = [process for process in processes if process["name"] not in {name[:15] for name in ignored}]
    return abridged([f"{process['name']} ({process['pid']})" for process in jobs], 5, ", ")
