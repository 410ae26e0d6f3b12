"""What the tests of rails share: declarations, and looks at a lab's nodes that do not go through the product."""

import json
import re

from tests.lab.guest.trees import interfaces

SUBNETS = [f"198.19.{rail}.0/24" for rail in range(8)]


def nodes_run(lab, rails, *arguments, playbook="playbooks/nodes.yml", **variables):
    given = {**({} if rails is None else {"accel_rails": rails}), **variables}
    return lab.playbook(playbook, "-e", json.dumps(given), *arguments)


def row(run, host):
    """A host's reason in the closing table, with its footnote."""
    table = run.out[run.out.rindex("NAME ") :]
    reason = re.search(rf"^{host}  .*  (?:verified|pending|failed) *(.*)$", table, re.M)[1]
    if footnote := re.fullmatch(r"see (\[\d+\])", reason):
        reason = table.split(f"\n{footnote[1]} ")[1].split("\n\n")[0]
    return " ".join(reason.split())


def differences(before, after):
    """What is in only one of two pairs of `files` and `network`."""
    return sorted(map(str, {*before[0].items(), *before[1]} ^ {*after[0].items(), *after[1]}))


def nics(node):
    return list(interfaces(node.machine))


def addresses(node):
    """Each rail's IPv4 addresses."""
    shown = {link["ifname"]: link for link in json.loads(node.out("ip -j address"))}
    return [[each["local"] for each in shown[name]["addr_info"] if each["family"] == "inet"] for name in nics(node)]


def pings(node, other, size=9000):
    """For each rail, whether the real ping gets a frame of this size to the other node and back."""
    pairs = zip(addresses(node), addresses(other), strict=True)
    commands = [
        f"ping -q -c1 -W3 -M do -s {size - 28} -I {own[0]} {peer[0]} >/dev/null 2>&1; echo $?" for own, peer in pairs
    ]
    return [status == "0" for status in node.out("; ".join(commands)).split()]


def network(node):
    """The running kernel's IPv4 addresses, routes, rules and MTUs, whoever has set them and in whatever order."""
    command = "ip -4 -br address; ip -4 route show table all; ip rule; ip -o link | cut -d' ' -f2,4,5"
    return sorted(
        {" ".join(re.sub(r"@\w+|(proto|metric) \w+", "", line).split()) for line in node.out(command).splitlines()}
    )


def files(node):
    """The node's files and sysctls, without our record of them, and one that networkd sets until the next boot."""
    others = ("/var/lib/accel-fleet/state.json", "/promote_secondaries")
    return {path: content for path, content in node.snapshot().items() if not path.endswith(others)}
