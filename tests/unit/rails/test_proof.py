"""Who is blamed, on a made-up fabric with two rails. molecule/rails does the same over real links."""

import pytest
from ansible_collections.accel.fleet.plugins.plugin_utils._rollout.rails.proof import Wiring, ends_of, judge


def network(host):
    rails = [{"number": n, "interface": f"e{n}", "address": f"10.10.{n}.{host}/24", "gateway": None} for n in (0, 1)]
    return {"rails": rails, "lossless": None}


def verdicts(count, small=(), dead=(), crossed=(), mute=(), unasked=()):
    """The faults are on rail 0 of the hosts that they name, and a crossing is of both rails."""
    networks = {f"h{host}": network(host) for host in range(1, count + 1)}
    wiring = Wiring(
        [end for name in networks for end in ends_of(name, networks[name])],
        [end for host in unasked for end in ends_of(f"h{host}", network(host))],
    )

    def switch(host, rail):
        return None if host in unasked or (rail == 0 and host in (*dead, *mute)) else rail ^ (host in crossed)

    def sighting(host, rail, target):
        ends = {
            address: (int(address.split(".")[3]), int(address.split(".")[2]))
            for address in target["peers"] + target["strangers"]
        }
        near = [
            address
            for address in ends
            if switch(host, rail) is not None and switch(*ends[address]) == switch(host, rail)
        ]
        sizes = {
            a: "silent" if a not in near else "small" if rail == 0 and {host, ends[a][0]} & set(small) else "full"
            for a in target["peers"]
        }
        heard = [] if set(near) & set(target["peers"]) else near
        return {"link": rail != 0 or host not in dead, "mtu": 9000, "reached": sizes, "heard": heard, "twin": None}

    reports = {
        name: {
            "firmware": {},
            "sightings": [
                sighting(int(name[1:]), rail, target)
                for rail, target in enumerate(wiring.request(name, own)["targets"])
            ],
        }
        for name, own in networks.items()
    }
    return judge(wiring, networks, reports)


def blamed(*args, **faults):
    return {host: " ".join(verdict.faults) for host, verdict in verdicts(*args, **faults).items() if verdict.faults}


@pytest.mark.parametrize("count", [3, 4, 40])
@pytest.mark.parametrize(
    ("fault", "words"),
    [("small", "none of 9000 bytes"), ("dead", "no link"), ("crossed", "switch of rail 1"), ("mute", "no answer")],
)
def test_only_the_host_at_fault_is_named(count, fault, words):
    assert blamed(count) == {}
    ((host, text),) = blamed(count, **{fault: [2]}).items()
    assert host == "h2" and text.startswith("rail 0 (e0)") and words in text


def test_a_host_between_bad_neighbours_is_not_blamed():
    assert blamed(12, small=[1, 3]).keys() == {"h1", "h3"}


@pytest.mark.parametrize("mtus", [(1500, 9000, 9000), (9000, 1500, 1500)])
def test_the_host_whose_own_mtu_differs_is_named_and_no_switch(mtus):
    networks = {f"h{host}": network(host) for host in (1, 2, 3)}
    wiring = Wiring([end for name in networks for end in ends_of(name, networks[name])])

    def report(host, mtu):
        sizes = {peer: "full" if mtu <= theirs else "small" for peer, theirs in enumerate(mtus, 1) if peer != host}
        seen = {"link": True, "mtu": mtu, "heard": [], "twin": None}
        reached = [{f"10.10.{n}.{peer}": size for peer, size in sizes.items()} for n in (0, 1)]
        return {"firmware": {}, "sightings": [{**seen, "reached": each} for each in reached]}

    found = judge(wiring, networks, {f"h{host}": report(host, mtu) for host, mtu in enumerate(mtus, 1)})
    assert f"has an MTU of {mtus[0]}, and h2 (10.10.0.2) has {mtus[1]}" in found["h1"].faults[0]
    assert found["h2"].faults == found["h3"].faults == []


def test_two_hosts_cannot_tell_which_end_it_is():
    assert ["and at the other end" in text for text in blamed(2, small=[1]).values()] == [True, True]
    assert blamed(2, dead=[1]).keys() == {"h1"}


def test_a_rail_that_nobody_answers_on_is_never_called_proven():
    assert verdicts(2, dead=[1])["h2"].caveat == "no peer to prove rail 0 against"
    alone = verdicts(1, unasked=[2, 3])["h1"]
    assert (alone.faults, alone.caveat) == ([], "no peer to prove rails 0, 1 against")
