"""The real ansible-rulebook, with no command typed once it runs."""

import contextlib
import json
import os
import re
import signal
import subprocess

import pytest

from tests.lab import PROJECT, prerequisites

LONG = 600


class Rulebook:
    def __init__(self, lab, log):
        self.lab, self.log = lab, log

    def runs(self):
        """How many have ended. None may fail."""
        text = self.log.read_text()
        assert not re.search(r"(failed|rescued|unreachable)=[1-9]", text), text[-6000:]
        return text.count("PLAY RECAP")

    def wait(self, condition, what):
        try:
            return self.lab.cluster.wait(condition, what, timeout=LONG)
        except TimeoutError:
            pytest.fail(f"Waited in vain for {what}:\n{self.log.read_text()[-6000:]}")


@contextlib.contextmanager
def running(lab, name, folder):
    prerequisites.install("events")
    variables = {"accel_kubeconfig": str(lab.cluster.kubeconfig), "events_quiet_seconds": 4}
    (folder / "vars.json").write_text(json.dumps(variables))
    command = ["ansible-rulebook", "-r", f"accel.fleet.{name}", "-i", lab.inventory, "-e", folder / "vars.json", "-v"]
    rulebook = Rulebook(lab, folder / "rulebook.log")
    with rulebook.log.open("w") as log:
        process = subprocess.Popen(
            command,
            cwd=PROJECT,
            env={**lab.environment(), "PYTHONUNBUFFERED": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        rulebook.wait(lambda: process.poll() is not None or "Following" in rulebook.log.read_text(), "the source")
        assert process.poll() is None, rulebook.log.read_text()
        yield rulebook
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
