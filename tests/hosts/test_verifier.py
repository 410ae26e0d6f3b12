"""A converged host answers in one execution, and nothing that has changed since is missed that way."""

import json
import shlex
import shutil

import pytest

from tests.lab import PROJECT

VERIFIER, RECIPE = "/var/cache/accel-fleet/verifier", "/var/cache/accel-fleet/verified.json"
NODES = "playbooks/nodes.yml"


@pytest.fixture(scope="module")
def motd(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "motd"
    path.write_text("one\n")
    return path


@pytest.fixture(scope="module")
def lab(start_lab, motd):
    layer = {"name": "site", "resources": {"motd": {"type": "file", "path": "/etc/site-motd", "source": str(motd)}}}
    variables = {"accel_layers": [layer], "accel_watch": True}
    lab = start_lab({"machines": {"solo": {"type": "pcie-h100"}}, "vars": variables})
    for _run in range(2):
        run = lab.playbook(NODES)
        assert run.states == {"solo": "verified"}, run.out
    return lab


@pytest.fixture
def node(lab):
    """Each test leaves it as it found it, which shows that the test began on the short way too."""
    yield lab.node("solo")
    assert look(lab)[:2] == ("verified", 0)


def look(lab, *arguments, env=None):
    """The host's state, the modules that it took, and the output."""
    before = len(lab.node("solo").module_runs())
    run = lab.playbook(NODES, "--check", *arguments, env=env)
    return run.states["solo"], len(lab.node("solo").module_runs()) - before, run.out


def differs(lab, words, *arguments, env=None):
    state, _modules, out = look(lab, *arguments, env=env)
    assert state != "verified" and words in out, out


def test_a_converged_host_gets_one_command_and_no_module(lab, node):
    state, modules, out = look(lab, "-vvv")
    assert (state, modules, out.count("SSH: EXEC")) == ("verified", 0, 1), out
    assert node.out(f"stat -c %a {VERIFIER} {RECIPE}").split() == ["700", "600"]
    assert node.out("accel-fleet-check --drift").strip() == "no drift"


def test_the_verifier_starts_no_program_twice(lab, node):
    counter = """import sys
sys.path.insert(0, sys.argv.pop(1))
sys.addaudithook(lambda event, details: event == "subprocess.Popen" and print("started", *details[1]))
from accel_fleet._verifier.program import main
main()"""
    lines = node.out(shlex.join(["python3", "-c", counter, VERIFIER, "--drift"])).splitlines()
    assert "started nvidia-smi -L" in lines and lines[-1] == "no drift"
    assert sorted(lines) == sorted(set(lines))


def test_a_changed_variable(lab, node):
    differs(lab, "zz-accel-fleet.cfg", "-e", json.dumps({"accel_kernel_arguments": ["lab.round=1"]}))


def test_a_changed_file_on_the_controller(lab, node, motd):
    motd.write_text("two\n")
    differs(lab, "/etc/site-motd")
    motd.write_text("one\n")


@pytest.mark.parametrize("path", ["/etc/site-motd", "/etc/containerd/config.toml"], ids=["ours", "the site's"])
def test_a_changed_file_on_the_host(lab, node, path):
    node.out(f"cp -p {path} /root/saved; echo 'version = 2' > {path}")
    differs(lab, path)
    drift = node.run("accel-fleet-check --drift")
    assert drift.returncode == 1 and path in drift.stdout, drift
    node.out(f"cp -p /root/saved {path}")


def test_a_changed_device(lab, node):
    before = look(lab)[2]
    added = node.attach_gpu()
    after = look(lab)[2]
    node.detach_gpu(added)
    count = len(node.out("nvidia-smi -L").splitlines())
    assert f"{count} x h100" in before and f"{count + 1} x h100" in after, after


def test_a_changed_collection(lab, node, tmp_path):
    copy = tmp_path / "ansible_collections/accel/fleet"
    for part in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(PROJECT / part, copy / part)
    env = {"ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    assert look(lab, env=env)[:2] == ("verified", 0)

    engine = copy / "plugins/module_utils/_engine/converge.py"
    source = engine.read_text()
    engine.write_text(source.replace("problems = [", 'problems = ["a new check"] + ['))
    differs(lab, "a new check", env=env)
    engine.write_text(source)

    data = copy / "plugins/plugin_utils/_recipe/data/tuning.yml"
    new = "{type: file, path: /etc/new, content: new}"
    data.write_text(f"{data.read_text()}- {{name: new, component: tuning, resources: {{new: {new}}}}}\n")
    differs(lab, "/etc/new", env=env)


def test_a_removed_package_is_seen_with_no_word_to_a_repository(lab, node):
    node.out("dpkg --force-hold --remove nvidia-container-toolkit")
    requests = lab.mirror.requests()
    drift = node.run("accel-fleet-check --drift")
    assert (drift.returncode, lab.mirror.requests()) == (1, requests), drift
    differs(lab, "nvidia-container-toolkit")
    for _run in range(2):
        assert lab.playbook(NODES).states == {"solo": "verified"}


@pytest.mark.parametrize("path", [VERIFIER, RECIPE])
def test_a_damaged_cache_only_costs_the_long_way_and_check_mode_leaves_it(lab, node, path):
    node.out(f"truncate -s -100 {path}")
    damaged = node.out(f"md5sum {path}")
    assert look(lab)[:2] == ("verified", 2 if path == VERIFIER else 1)
    assert node.out(f"md5sum {path}") == damaged
    assert lab.playbook(NODES).changed == {"solo": 0}


@pytest.mark.parametrize("damage", [f": > {VERIFIER}", f"truncate -s -100 {VERIFIER}", f"echo {{}} > {RECIPE}"])
def test_a_damaged_cache_is_no_drift_and_its_remedy_is_named(lab, node, damage):
    node.out(damage)
    drift = node.run("accel-fleet-check --drift")
    assert lab.playbook(NODES).changed == {"solo": 0}
    assert drift.returncode == 2 and "Run the playbook nodes" in drift.stdout, drift


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ("echo GRUB_CMDLINE_LINUX_DEFAULT=quiet > /etc/default/grub.d/zzz-site.cfg; update-grub", "zzz-site.cfg"),
        ("sed -i 's/ iommu=pt//' /boot/grub/grub.cfg", "update-grub"),
    ],
    ids=["a later drop-in", "an edited menu"],
)
def test_kernel_arguments_that_the_next_boot_would_lack(lab, node, damage, words):
    node.out(damage)
    state, _modules, out = look(lab)
    node.out("rm -f /etc/default/grub.d/zzz-site.cfg; update-grub")
    assert state == "failed" and "iommu=pt" in out and words in out, out


def test_a_stopped_engine_is_named(lab, node):
    node.out("systemctl stop containerd")
    out = look(lab)[2]
    node.out("systemctl start containerd")
    assert "containerd.service does not run" in out and "does not run" not in look(lab)[2], out
