import json

import pytest


class Reports:
    """Runs a playbook with a report folder of its own, and reads what it wrote."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder

    def run(self, playbook, *arguments, rc=0, also=None, **variables):
        variables = json.dumps({"accel_report_dir": str(self.folder), **variables})
        done = self.lab.playbook(f"playbooks/{playbook}.yml", *filter(None, [also]), "-e", variables, *arguments)
        assert done.rc == rc, done.out
        return done

    @property
    def data(self):
        return json.loads((self.folder / "report.json").read_text())

    @property
    def nodes(self):
        return {node["name"]: node for node in self.data["nodes"]}

    @property
    def faults(self):
        """The state, and the checks with their devices, of each node that is not healthy."""
        return {
            name: (node["state"], {(f["check"], f["device"]) for f in node["findings"] if f["severity"] != "note"})
            for name, node in self.nodes.items()
            if node["state"] != "healthy"
        }


@pytest.fixture(scope="module")
def reports(lab, tmp_path_factory):
    return Reports(lab, tmp_path_factory.mktemp("reports"))
