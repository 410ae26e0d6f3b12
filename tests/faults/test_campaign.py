"""Interrupt a driver upgrade in every way, on one node that goes back and forth between two branches.

FAULT_SEED chooses another campaign, and FAULT_SAMPLE=N runs only its first N cases.
`-m quick` picks one case for each of QUICK_PHASES.
"""

import json
import os
import re
import time

import pytest

from tests.faults.api_proxy import ApiProxy
from tests.faults.campaign import FAULTS, STEPS, cases
from tests.faults.strikes import Strikes
from tests.lab import Lab

VERSIONS = ("570.172.08", "580.178.04")
LAYOUT = {
    "machines": {"gpu-1": {"type": "pcie-h100", "cluster": "lab"}},
    "clusters": {"lab": {}},
    "vars": {"accel_lease_seconds": 10, "accel_package_lock_timeout": 3, "accel_ready_timeout": 60},
}
QUICK_PHASES = ("drain", "change", "verify", "uncordon")
CASES = cases(os.environ.get("FAULT_SEED", "1"), int(os.environ.get("FAULT_SAMPLE", 0)) or None)


class Bench:
    def __init__(self, lab):
        self.lab = lab
        self.kubeconfig = lab.folder / "proxy-kubeconfig"
        self.proxy = ApiProxy(lab.cluster.api, self.kubeconfig)
        self.strikes = Strikes(lab, self.proxy)
        self.node = self.strikes.node
        self.whole, self.plans = {}, {}
        for version, other in (VERSIONS, reversed(VERSIONS)):
            self.converge(version)
            self.whole[version] = self.files()
            self.plan(other)

    def plan(self, version):
        """From now on every run to this version is bound to one plan, which must hold wherever a fault left off."""
        folder = str(self.lab.folder / version)
        run = self.lab.playbook(
            "playbooks/plan.yml", "--tags=nodes", *self.arguments(version, accel_report_dir=folder)[1:]
        )
        assert run.rc == 0, run.out
        self.plans[version] = folder

    def arguments(self, version, **others):
        variables = {
            "accel_driver_version": version,
            "accel_kubeconfig": str(self.kubeconfig),
            "accel_reboot_timeout": 300,
            "accel_plan": self.plans.get(version),
            **others,
        }
        return "playbooks/nodes.yml", "-e", json.dumps(variables)

    def converge(self, version):
        run = self.lab.playbook(*self.arguments(version))
        assert run.rc == 0 and "1 verified" in run.out, run.out
        assert self.node.state["driver"] == version and self.is_sound()
        assert self.is_schedulable()

    def interrupt(self, case, version):
        """Returns the run's exit status and output."""
        fault, strike = FAULTS[case.fault], getattr(self.strikes, case.fault)
        self.strikes.version = version
        if fault.prepare:
            getattr(self.strikes, fault.prepare)()
        if struck := case.step == "start":
            strike()
        arguments = self.arguments(version, **fault.variables)
        # Without this, the default callback holds a task's name back until it has a result.
        process = self.lab.start_playbook(*arguments, env={"ANSIBLE_DISPLAY_SKIPPED_HOSTS": "1"})
        self.strikes.process, lines = process, []
        with process:
            for line in process.stdout:
                lines.append(line)
                if not struck and STEPS[case.step][0] in line:
                    time.sleep(case.delay)
                    strike()
                    struck = True
        assert struck, "".join(lines)
        return process.returncode, "".join(lines)

    def files(self):
        """The package manager's own drafts and caches aside, and shadow, which has the day that an account was made."""
        theirs = re.compile(r"\.dpkg-|ld\.so\.cache|^/etc/shadow")
        found = self.node.snapshot().items()
        return {path: digest for path, digest in found if path.startswith("/etc/") and not theirs.search(path)}

    def half_written(self):
        """The files that are neither version's.

        Accounts have a third state: the old package's removal deletes one, and the new package makes it again.
        """
        accounts = re.compile(r"/etc/(passwd|group|gshadow)-?")
        return [
            path
            for path, digest in self.files().items()
            if not accounts.fullmatch(path) and all(one.get(path) != digest for one in self.whole.values())
        ]

    def is_schedulable(self):
        return not self.lab.cluster.api.get(f"/api/v1/nodes/{self.node.name}")["spec"].get("unschedulable")

    def is_sound(self):
        return self.node.run('nvidia-smi -L && test -z "$(dpkg --audit)"').returncode == 0


@pytest.fixture(scope="module")
def bench():
    lab = Lab("faults")
    lab.down()
    try:
        yield Bench(lab.up(LAYOUT))
    finally:
        lab.down()


def marked(case):
    return pytest.param(case, marks=pytest.mark.quick) if case.phase and case.phase.name in QUICK_PHASES else case


@pytest.mark.parametrize("case", [marked(case) for case in CASES], ids=str)
def test_an_interrupted_upgrade_is_safe_and_the_next_run_finishes_it(bench, case):
    node, fault = bench.node, FAULTS[case.fault]
    (version,) = set(VERSIONS) - {node.state["driver"]}
    try:
        status, output = bench.interrupt(case, version)
        print(output)
        schedulable = bench.is_schedulable()
    finally:
        bench.strikes.mend()
    try:
        if "killed" in case.fault and case.fault != "install_killed":
            assert status <= 0
        elif status or case.step in fault.fatal:
            assert status == 2 and fault.cause
            reason = output.partition("NAME ")[2].partition("PLAY RECAP")[0]
            assert re.search(fault.cause, reason, re.IGNORECASE)
        if phase := case.phase:
            forwards = output.partition(": rolling back")[0]
            announced = [step for step, (text, _) in STEPS.items() if text in forwards]
            assert phase.after in announced and phase.before not in announced
            assert schedulable == phase.schedulable
        assert not schedulable or bench.is_sound(), "An unverified node is schedulable."
        assert bench.half_written() == []
        json.loads(node.read("/var/lib/accel-fleet/state.json"))
    finally:
        bench.converge(version)
    assert bench.files() == bench.whole[version]
    assert not bench.lab.cluster.api.items("/apis/coordination.k8s.io/v1/leases?labelSelector=accel.fleet/purpose")
