import json

import pytest
import yaml

CONFIG = "/etc/containerd/config.toml"
STATE = "/var/lib/accel-fleet/state.json"


@pytest.fixture
def node(lab):
    yield lab.node("node")
    lab.mirror.publish()


@pytest.fixture
def tasks(lab, tmp_path):
    """Run (module, options, task keywords) in one playbook. Returns the results, failed ones too, and the output."""

    def run(*calls, arguments=()):
        listed = [
            {f"accel.fleet.{module}": options, "register": f"r{number}", "ignore_errors": True, **dict(*keywords)}
            for number, (module, options, *keywords) in enumerate(calls)
        ]
        results = f"{{{{ [{', '.join(task['register'] for task in listed)}] | to_json }}}}"
        save = {"copy": {"content": results, "dest": str(tmp_path / "results")}, "delegate_to": "localhost"}
        play = {"hosts": "node", "gather_facts": False, "tasks": [*listed, {**save, "diff": False}]}
        (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
        outcome = lab.playbook(tmp_path / "play.yml", *arguments)
        assert outcome.rc == 0, outcome.out
        return [*json.loads((tmp_path / "results").read_text()), outcome.out]

    return run


def test_the_four_modules_add_up_to_accel_apply(node, tasks, ssh):
    whole, _out = tasks(("accel_apply", {}, {"check_mode": True}))
    assert (whole["plan"], whole["verified"]) == ([], True)
    assert whole["choices"]["rdma_stack"] == "inbox"
    assert ssh("node").package("rdma-core").is_installed
    assert node.boots == 2


def test_refusals_come_before_any_change(lab, node, tasks):
    node.out("apt-get -qy purge 'linux-headers-*'")
    before = node.snapshot()
    lab.mirror.withdraw("linux-headers-6.1.0-28*")
    headers, branch, _out = tasks(("accel_driver", {}), ("accel_runtime", {"version": "9.9"}))
    assert "linux-headers-6.1.0-28-amd64" in headers["msg"]
    assert "kernel playbook" in headers["msg"]
    assert "9.9; they have 1.17.8, 1.19.0, 1.20.0" in branch["msg"]
    assert node.snapshot() == before
    lab.mirror.publish()
    assert tasks(("accel_driver", {}))[0]["verified"]


def test_an_engine_that_does_not_start_gets_its_file_back_and_no_password_shows(node, tasks):
    theirs = 'version = 2\n# password = "hunter2"\n'
    node.write(CONFIG, theirs)
    picky = "/etc/systemd/system/containerd.service.d/picky.conf"
    node.write(picky, f"[Service]\nRestart=no\nExecStartPre=/bin/sh -c '! grep -q nvidia {CONFIG}'\n")
    node.out("systemctl daemon-reload && systemctl restart containerd")
    drift, failed, out = tasks(
        ("accel_runtime", {}, {"check_mode": True}), ("accel_runtime", {"restart": True}), arguments=("-vvv", "--diff")
    )
    assert [change["name"] for change in drift["plan"]] == [CONFIG]
    assert f"The earlier {CONFIG} is back, and it runs again" in failed["msg"]
    assert node.read(CONFIG) == theirs
    assert node.out("systemctl is-active containerd").strip() == "active"
    assert "hunter2" not in out
    assert "aHVudGVyM" not in out and "h1bnRlcj" not in out and "odW50ZXIy" not in out, "the password, in base64"
    assert "hunter2" not in node.out("journalctl --no-pager")
    node.out(f"rm {picky}")


def test_the_toolkit_goes_down_and_the_engine_restarts_only_when_told(node, tasks):
    starts = node.unit_starts("containerd")
    down, _out = tasks(("accel_runtime", {"version": "v1.19.0"}))
    assert (down["needs"], down["versions"]["toolkit"]) == ("restart", "1.19.0")
    assert node.unit_starts("containerd") == starts
    restarted, _out = tasks(("accel_runtime", {"restart": True}))
    assert restarted["verified"]
    assert node.packages()["libnvidia-container1"] == "1.19.0-1"
    assert node.unit_starts("containerd") == starts + 1


def test_a_root_is_configured_and_the_running_system_is_not(node, tasks):
    node.out(
        "gpu=/srv/image/sys/bus/pci/devices/0000:18:00.0 && mkdir -p /srv/image/etc $gpu && "
        "cp -L /etc/os-release /srv/image/etc && "
        "cd $gpu && echo 0x10de >vendor && echo 0x2330 >device && echo 0x030200 >class"
    )
    state = node.read(STATE)
    image = {"root": "/srv/image", "install": False}
    runtime, tuning, again, _out = tasks(
        ("accel_runtime", {**image, "engine": "docker"}),
        ("accel_tuning", {**image, "intent": "inference"}),
        ("accel_tuning", {**image, "intent": "inference"}),
    )
    assert (runtime["needs"], tuning["needs"], again["changed"]) == ("restart", "reboot", False)
    assert "nvidia" in json.loads(node.read("/srv/image/etc/docker/daemon.json"))["runtimes"]
    assert "vm.swappiness = 1" in node.read("/srv/image/etc/sysctl.d/zz-accel-fleet-tuning.conf")
    assert node.read("/proc/sys/vm/swappiness").strip() != "1"
    assert node.read(STATE) == state


def test_one_part_can_be_removed_alone(node, tasks):
    removed, driver, _out = tasks(("accel_runtime", {"state": "absent", "restart": True}), ("accel_driver", {}))
    assert removed["verified"]
    assert not driver["changed"]
    assert "nvidia" not in node.read(CONFIG)
    assert not [name for name in node.packages() if "container-toolkit" in name]
