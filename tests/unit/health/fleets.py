"""Snapshots of made-up fleets, through the real checks and a campaign on simulated bandwidths."""

from ansible_collections.accel.fleet.plugins.module_utils._health.rdma import port_findings
from ansible_collections.accel.fleet.plugins.module_utils._host import Output
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.history import Case, History, RemedyStep
from ansible_collections.accel.fleet.plugins.plugin_utils._diagnosis.nodes import observe
from ansible_collections.accel.fleet.plugins.plugin_utils._kube.surroundings import Surroundings
from ansible_collections.accel.fleet.plugins.plugin_utils._saved.files import stamped
from ansible_collections.accel.fleet.plugins.plugin_utils._validate import options
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.campaign import Campaign
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.groups import sort_nodes
from ansible_collections.accel.fleet.plugins.plugin_utils._validate.runner import Outcome

from tests.lab.cluster.workloads import collectives
from tests.unit.health.helpers import bus, check, facts, node, smi, xid

RDMA = {"rdma/rdma_shared_device_a": "63"}


def asking(**given):
    return options.parse(given)


def group_of(nodes, around=None):
    (group,), _ = sort_nodes(nodes, set(), around or Surroundings())
    return group


def campaign(names, states=None, rdma=True, run=None, **given):
    """`states` are the lab's faults, by node."""

    def outcome(trial):
        members = [{"name": n, "pci": [{"id": "10de:2330"}], **(states or {}).get(n, {})} for n in trial.nodes]
        if trial.test == "smoke":
            result = collectives.smoke(members[0], "nvidia.com/gpu")
            return Outcome(True, result.exit_code == 0, result.log)
        speed = collectives.bandwidth(members, "nvidia.com/gpu", rdma and trial.test != "tcp")
        text = collectives.nccl(speed, 8 * len(members), "16G") + collectives.NOTICE if speed else "Test NCCL failure"
        return Outcome(True, bool(speed), text)

    def simulate(what, group, trials):
        busy = [name for trial in trials for name in trial.nodes]
        assert len(busy) == len(set(busy)), "trials that run side by side share a node"
        return [(run and run(trial)) or outcome(trial) for trial in trials]

    tests = Campaign(group_of([node(name, resources=RDMA) for name in names]), simulate, asking(**given))
    tests.carry_out()
    return tests


def host(root, name, slow_port=None, pending=(), machine=None, **answers):
    machine = machine or facts(name)
    health = check(root, machine, **answers)
    health["ports"] = [
        {"name": f"mlx5_{n}:1", "address": f"0000:{bus(n) + 1:02x}:00.0", "card": "a", "state": "active"}
        | {"physical": "linkup", "link_layer": "infiniband", "rate_gbps": 200 if n == slow_port else 400}
        for n in range(len(machine["nics"]))
    ]
    health["findings"] += port_findings(health["ports"], {})
    return {"facts": machine, "health": health | {"pending": list(pending)}}


def snapshot(hosts, nodes=(), tests=None):
    validation = tests and stamped("validation", {"groups": [tests.result], "nodes": tests.nodes})
    cluster = {"nodes": [observe(each) for each in nodes], "validation": validation}
    return stamped("snapshot", {"hosts": hosts, "clusters": {"training": cluster} if nodes else {}})


def fleet(root, count, validated=True):
    """The first nodes have one fault each, the last is sound, and so are all beyond the first eight."""
    names = [f"gpu-{number:04}" for number in range(1, count + 1)]
    kinds = [
        {"xml": smi(8, failure="Yes")},
        {"slow_port": 5, "pending": ["tuning: vm.swappiness: 60 to 1", "reboot for the kernel arguments"]},
        {"xml": Output(None, "", "nvidia-smi gave no answer in 30 s")},
        None,
        {"xml": smi(8, driver="570.172.08"), "pending": ["driver: 570.172.08 to 580.178.04"]},
        {"log": xid(79, "GPU has fallen off the bus.")},
    ][: count - 1]
    sound = host(root, "any")
    hosts = {name: sound | {"facts": sound["facts"] | {"boot_id": f"boot-{name}"}} for name in names}
    for name, kind in zip(names, kinds, strict=False):
        hosts[name] = host(root, name, **kind) if kind else {"unreachable": True, "error": "Connection timed out"}
    tests = campaign(names, {names[1]: {"network_speed": 0.5}}) if validated else None
    return snapshot(hosts, [node(name) for name in names], tests)


def with_repairs(seen, summary="Xid 119 once: hardware or firmware fault"):
    """One GPU has failed in the first Node, and a day later in the last."""
    fault = {"check": "xid-119", "device": "0000:18:00.0", "summary": summary}
    part = {"address": "0000:18:00.0", "serial": "165001", "seat": "module 7"}
    for at, began in ((0, 1_790_000_000), (-1, 1_790_086_400)):
        steps = [RemedyStep(remedy, began, "boot", "done") for remedy in ("reset", "reboot")]
        case = Case(began, [fault], [part], steps=steps, state="repaired", ended=began + 3 * 3600)
        seen["clusters"]["training"]["nodes"][at]["repairs"] = History([case]).text()
    return seen
