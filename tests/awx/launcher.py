"""Launch what a stand-in AWX holds through ansible-runner, put together as AWX puts a job together."""

import json
import shlex
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import jinja2
import yaml

from tests.awx import rules
from tests.compat.package import TOOLS, copy_of_checkout, outside, run


@dataclass(frozen=True)
class Job:
    rc: int
    out: str
    artifacts: dict
    changed: dict

    @property
    def states(self):
        return {host: row["state"] for host, row in self.artifacts["accel_fleet"].items()}


class Unsafe(yaml.SafeDumper):
    """AWX never lets Ansible template an answer, a secret or an artifact."""


Unsafe.add_representer(str, lambda dumper, text: dumper.represent_scalar("!unsafe", text))


def cut(inventory, number, count):
    """Slice `number`, from 0, of an inventory script's output: every `count`th host by name, whatever its groups."""
    hosts = sorted({host for group in inventory.values() for host in group.get("hosts", [])})[number::count]
    groups = {
        name: group | {"hosts": [host for host in group.get("hosts", []) if host in hosts]}
        for name, group in inventory.items()
    }
    variables = inventory["_meta"]["hostvars"]
    return groups | {"_meta": {"hostvars": {host: variables.get(host, {}) for host in hosts}}}


class Launcher:
    def __init__(self, awx, inventory, folder):
        self.awx, self.inventory, self.folder = awx, inventory, folder
        self.project = copy_of_checkout(folder / "project")

    def template(self, name, limit=None, **answers):
        """One job that is not sliced."""
        template = self.awx.one("job_templates", f"accel.fleet {name}")
        assert limit is None or template["ask_limit_on_launch"]
        (job,) = self.slices(template, self.answers(template, answers), limit)
        return job

    def workflow(self, name, **answers):
        """Each step's name, once it has succeeded, with its jobs. Going on past the approval gives it."""
        workflow = self.awx.one("workflow_job_templates", f"accel.fleet {name}")
        answers, artifacts = self.answers(workflow, answers), {}
        for step in self.awx.steps(workflow):
            jobs = []
            if step["type"] == "job_template":
                jobs = self.slices(step, self.answers(step, {}) | artifacts | answers)
            for job in jobs:
                assert job.rc == 0, job.out
                artifacts |= job.artifacts
            yield step["name"].removeprefix("accel.fleet "), jobs

    def answers(self, template, given):
        questions = self.awx.surveys[template["id"]]["spec"] if template["survey_enabled"] else []
        by_variable = {question["variable"]: question for question in questions}
        assert all(rules.accepts(by_variable[variable], answer) for variable, answer in given.items())
        answers = {variable: one["default"] for variable, one in by_variable.items() if "default" in one} | given
        assert all(variable in answers for variable, one in by_variable.items() if one["required"])
        return answers

    def slices(self, template, variables, limit=None):
        """All at once."""
        count = template["job_slice_count"]
        with ThreadPoolExecutor(count) as pool:
            inventories = [cut(self.inventory, number, count) for number in range(count)]
            return list(pool.map(lambda inventory: self._job(template, inventory, variables, limit), inventories))

    def _job(self, template, inventory, variables, limit):
        private = Path(tempfile.mkdtemp(dir=self.folder))
        shutil.copytree(self.project, private / "project", symlinks=True)
        for name in ("env", "inventory"):
            (private / name).mkdir()
        (private / "inventory.json").write_text(json.dumps(inventory))
        (private / "inventory/hosts").write_text(f"#!/bin/sh\ncat {shlex.quote(str(private / 'inventory.json'))}\n")
        (private / "inventory/hosts").chmod(0o700)

        injected, environment = self._credentials(template, private / "env")
        variables = json.loads(template["extra_vars"]) | variables | injected
        (private / "env/variables").write_text(yaml.dump(variables, Dumper=Unsafe))
        options = ["-e", f"@{private}/env/variables"]
        options += ["--check"] * (template["job_type"] == "check") + ["--diff"] * template["diff_mode"]
        for option, value in (("--skip-tags", template["skip_tags"]), ("--limit", limit)):
            options += [option, value] if value else []
        (private / "env/cmdline").write_text(shlex.join(options))

        command = [TOOLS / "ansible-runner", "run", private, "--playbook", template["playbook"], "--ident", "job"]
        path = f"{TOOLS}:{outside()['PATH']}"
        done = run(command, private / "project", outside(PATH=path, **environment))
        events = (json.loads(file.read_text()) for file in private.glob("artifacts/job/job_events/*.json"))
        stats = next((event["event_data"] for event in events if event.get("event") == "playbook_on_stats"), {})
        return Job(done.rc, done.out, stats.get("artifact_data", {}), stats.get("changed", {}))

    def _credentials(self, template, folder):
        injected = {"extra_vars": {}, "env": {}}
        for credential in self.awx.linked(template, "credentials"):
            injectors = self.awx.objects[credential["credential_type"]]["injectors"]
            file = folder / f"credential-{credential['id']}"
            known = {**credential["inputs"], "tower": SimpleNamespace(filename=str(file))}
            if "file" in injectors:
                file.touch(0o600)
                file.write_text(jinja2.Template(injectors["file"]["template"]).render(known))
            for kind, values in injected.items():
                values |= {name: jinja2.Template(text).render(known) for name, text in injectors.get(kind, {}).items()}
        return injected["extra_vars"], injected["env"]
