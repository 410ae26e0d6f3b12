"""What the controller decides for Slurm's files."""

import pytest
import yaml
from ansible_collections.accel.fleet.plugins.module_utils._slurm.files import as_block, by_node
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.slurm import handout
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.slurm.decision import Decision

ONE, TWO = ([f"Name=gpu Type=h100 File=/dev/nvidia{n}" for n in range(count)] for count in (1, 2))
HEALTH = dict.fromkeys(("HealthCheckProgram", "HealthCheckInterval", "HealthCheckNodeState"), "")
SURVEY = {"lines": TWO, "domain": None, "cause": "", "fault": "", "held": False, "leaves": None, "notes": []}
SURVEY |= {"may_restart": True, "has_check": False, "interval": None, "gres": []}


def decide(surveys, told=None, topology=(), uninstalls=False, **overview):
    ours = {"gres": as_block(told or {}), "topology": list(topology), "settings": overview.pop("settings", [])}
    known = {"path": "/etc/slurm/slurm.conf", "release": [24, 11], "nodes": ["a1", "a2", "b1", "b2"], "described": {}}
    known |= {"site_topology": "", "health": HEALTH, "ours": ours, "notes": {"whole": [], "mig": []}}
    whole = {name: {**SURVEY, "names": [name], **each} for name, each in surveys.items()}
    return Decision(known | overview, whole, uninstalls)


def test_a_nodes_devices_change_only_while_it_is_held_and_one_that_is_not_in_the_run_keeps_its():
    told = dict.fromkeys(("a1", "a2", "b1", "gone"), ONE)
    decision = decide({"a1": {"held": True}, "a2": {}, "b2": {}}, told)
    assert by_node(decision.ours["gres"]) == {"a1": TWO, "a2": ONE, "b1": ONE, "b2": TWO}
    assert decide({"a1": {"held": True}, "a2": {}}, told, uninstalls=True).gres.keys() == {"a2", "b1"}


@pytest.mark.parametrize(
    ("survey", "overview", "cause"),
    [
        ({"fault": "an accelerator is missing"}, {}, "is missing"),
        ({"lines": None, "cause": "nvidia-smi gives no report"}, {}, "no report"),
        ({"may_restart": False}, {}, "KillMode=process"),
        ({}, {"release": [20, 11]}, "older than 21.08"),
        ({}, {"nodes": ["b1"]}, "has NodeName=a1"),
    ],
)
def test_a_node_that_cannot_be_added_is_pending_with_the_cause(survey, overview, cause):
    decision = decide({"a1": survey}, **overview)
    assert decision.gres == {} and cause in decision.pending["a1"]


def test_a_node_of_the_sites_stays_and_a_wrong_count_is_named():
    decision = decide({"a1": {"gres": ["gpu:a100:8"]}}, described={"a1": "/etc/slurm/gres.conf"})
    assert (decision.gres, decision.pending) == ({}, {})
    assert decision.notes["a1"][1] == "Slurm has 8 GPUs on it, and it has 2: Gres=gpu:h100:2."


def test_a_node_whose_cables_are_not_seen_stays_on_its_switch():
    earlier = decide({"a1": {"leaves": "x"}, "a2": {"leaves": "x"}, "b1": {"leaves": "y"}}).ours["topology"]
    assert earlier == [
        "SwitchName=x Nodes=a[1-2]",
        "SwitchName=y Nodes=b1",
        "SwitchName=unplaced Nodes=b2",
        "SwitchName=top Switches=x,y,unplaced",
    ]
    assert decide({"a1": {}}, topology=earlier).ours["topology"] == earlier
    assert decide({"a1": {"leaves": "x"}}, site_topology="TopologyPlugin=topology/none").ours["topology"] == []


RACKS = {name: {"domain": name[0], "leaves": "x"} for name in ("a1", "a2", "b1", "b2")}


@pytest.mark.parametrize(
    ("overview", "plugin", "last"),
    [
        ({}, "block", "BlockSizes=2"),
        ({"release": [23, 2]}, "tree", "SwitchName=top"),
        ({"nodes": [*RACKS, "cpu"]}, "tree", "SwitchName=top"),
    ],
)
def test_nvlink_domains_are_blocks_where_the_release_has_them_and_every_node_is_in_one(overview, plugin, last):
    ours = decide(RACKS, **overview).ours
    assert ours["settings"] == [f"TopologyPlugin=topology/{plugin}"] and ours["topology"][-1].startswith(last)
    assert [line.split()[1] for line in ours["topology"][:2]] == ["Nodes=a[1-2]", "Nodes=b[1-2]"]


def test_a_domain_of_one_host_is_none():
    surveys = {name: {"domain": name, "leaves": "x"} for name in RACKS}
    assert decide(surveys).ours["topology"] == ["SwitchName=x Nodes=a[1-2],b[1-2]"]


def test_the_check_is_slurms_program_only_where_every_node_has_it_and_the_site_has_none():
    watched = {name: {"has_check": True, "interval": 60} for name in RACKS}
    settings = decide(watched, health=HEALTH | {"HealthCheckNodeState": "IDLE"}).ours["settings"]
    assert settings == ["HealthCheckProgram=/usr/local/sbin/accel-fleet-check", "HealthCheckInterval=60"]
    assert decide({"a1": {"has_check": True}}, settings=settings).ours["settings"] == settings
    assert decide({"a1": {}}, settings=settings).ours["settings"] == []
    assert decide({"a1": watched["a1"]}).ours["settings"] == []
    assert decide(watched, health=HEALTH | {"HealthCheckProgram": "/usr/sbin/nhc"}).ours["settings"] == []


def test_the_files_for_a_site_say_where_they_go_and_are_yaml_where_its_topology_is(tmp_path):
    handout.write(str(tmp_path), decide(RACKS))
    assert (tmp_path / "gres.conf").read_text().startswith("# Add these lines to /etc/slurm/gres.conf")
    assert "NodeName=a[1-2],b[1-2] Gres=gpu:h100:2" in (tmp_path / "slurm.conf").read_text()
    handout.write(str(tmp_path), decide(RACKS, release=[25, 5], site_topology="/etc/slurm/topology.yaml"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["gres.conf", "slurm.conf", "topology.yaml"]
    assert yaml.safe_load((tmp_path / "topology.yaml").read_text())[0]["block"]["block_sizes"] == [2]
