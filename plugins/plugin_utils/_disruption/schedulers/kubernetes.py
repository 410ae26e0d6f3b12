"""A Kubernetes Node: cordon, evict, wait for its devices, uncordon."""

from __future__ import annotations

from contextlib import suppress

from ..._base.nested import dig
from ..._base.waiting import wait_for
from ..._kube import quarantine
from ..._kube.client import ApiError
from ..._kube.objects import Object, condition
from ..._kube.record import read_owners
from ..._kube.vendor_names import NVSENTINEL
from ..census import census
from ..cordon import Cordon, devices, is_cordoned_by_another, read_mark
from ..drain import Drain
from ..errors import Deferred, check_alive
from ..gate import Gate
from ..handover import move_operators_off
from ..outages import ROLLOUT, OutageStage, Standing
from .base import LATER, Result, Scheduler, named


class Kubernetes(Scheduler):
    """The scheduler of a Kubernetes Node. `expects_devices` is false where the change takes them away for good."""

    def __init__(self, gate: Gate, node: str, host: str, expects_devices: bool = True) -> None:
        self.gate = gate
        self.cordon = Cordon(gate.cluster, node)
        self.drain = Drain(gate.cluster, node, gate.policy, gate.progress)
        self.host = host
        self.expects_devices = expects_devices
        self._marked = False

    def is_out(self) -> bool:
        return bool(self._mark())

    def was_touched(self) -> bool:
        return bool(self._mark().get("touched"))

    def takes_work(self) -> bool:
        return not dig(self.cordon.node(), "spec", "unschedulable")

    def hardware(self) -> dict[str, int] | None:
        return self._mark().get("hardware")

    def take_out(self, plan: Result) -> None:
        self.refuse_if_busy(plan)
        if plan["needs"] != "none":
            self._ask_the_gate()
        self.cordon.place(self.host, {} if self.for_repair else census(plan), self.for_repair)
        self._marked = True
        if self.for_repair and quarantine.read(self.cordon.node()):
            # The operators' pods tolerate a cordon, and may not tolerate the taint.
            quarantine.write(self.gate.cluster, self.cordon.name, None)
        self.gate.progress("cordoned; draining")
        self.drain.run(past_stuck_pods=self.for_repair, minded=self.minded)
        self.cordon.note(touched=True)
        timeout = self.gate.policy.ready_timeout
        move_operators_off(self.gate.cluster, self.cordon.name, plan["owners"], timeout, self.gate.progress)

    def confirm_out(self) -> None:
        if self.takes_work():
            raise Deferred("It is no longer cordoned, so it is not changed further.")
        if protected := self.drain.protected():
            raise Deferred(f"The protected pod {protected[0]} has come to it since the drain.")

    def refuse_if_busy(self, result: Result) -> None:
        strangers = [process for process in result["busy"] if not process.get("pod")]
        if processes := named(strangers, self.gate.policy.drain_ignore):
            raise Deferred(f"Its accelerators are in use outside Kubernetes, by {processes}. {LATER}, or stop it.")

    def confirm_reboot(self) -> None:
        self._ask_the_gate()

    def await_ready(self, result: Result) -> None:
        """Wait until the Node is Ready and offers its devices again.

        Pods admitted before the device plugin has registered fail for good.
        """
        self.gate.progress("verified; waiting for its Node")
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

        wait_for(f"Node {self.cordon.name}", blockers, self.gate.policy.ready_timeout, self.gate.progress)

    def put_back(self) -> str:
        if not self._mark():
            return ""
        schedulable = self.cordon.lift()
        self._marked = False
        return "" if schedulable else "someone else's cordon is kept"

    def leave_out(self, reason: str) -> None:
        with suppress(ApiError):
            if self._mark():
                self.cordon.note(reason=reason[:1000])

    def standing(self) -> str:
        if not self._marked:
            return ""
        try:
            node = self.gate.cluster.get("v1", "Node", self.cordon.name)
        except ApiError:
            return "The node was cordoned and cannot be read now; the next run takes it up."
        return standing_of(node) if node else ""

    def is_in_repair(self) -> bool:
        return bool(self._mark().get("for_repair"))

    def taken_by_another(self) -> str:
        node = self.cordon.node()
        mark, outages = read_mark(node), Standing.of(node).outages
        others = [each.text for each in outages if each.by != ROLLOUT and each.stage is not OutageStage.QUEUED]
        reasons = {
            "NVSentinel has taken it out": NVSENTINEL in dig(node, "metadata", "annotations", default={}),
            "the playbook nodes has it out of service": mark and not mark.get("for_repair"),
            "".join(others[:1]): others,
            "someone has cordoned it": is_cordoned_by_another(node),
            "someone has tainted it by hand": quarantine.read(node) == {},
        }
        return next((reason for reason, holds in reasons.items() if holds), "")

    def protected_work(self) -> list[str]:
        with self.gate.under_leases(()):
            return self.drain.protected()

    def set_aside(self, reason: str) -> None:
        mark = {"reason": reason[:500], "repair": True}
        if quarantine.read(self.cordon.node()) not in (mark, {}):
            quarantine.write(self.gate.cluster, self.cordon.name, mark)
        if self.is_in_repair():
            self.put_back()

    def is_set_aside(self) -> bool:
        return bool((quarantine.read(self.cordon.node()) or {}).get("repair"))

    def _mark(self) -> Object:
        mark = read_mark(self.cordon.node())
        self._marked = bool(mark)
        return mark

    def _ask_the_gate(self) -> None:
        if reason := self.gate.objection_to_turn(self.cordon.node()):
            raise Deferred(reason)


def standing_of(node: Object) -> str:
    """A sentence for the row of a host whose Node is cordoned or has our mark, or else nothing."""
    cordoned = dig(node, "spec", "unschedulable")
    if read_mark(node).get("for_repair"):
        return "The playbook repair has it out of service."
    if read_mark(node):
        return "The node stays cordoned." if cordoned else "Someone has uncordoned the node, and it is left so."
    return "Someone else has cordoned the node." if cordoned else ""
