"""Each test goes on from the one before."""

import json

import pytest
from ansible.release import __version__ as pinned
from packaging.version import Version

from tests.faults.node_watch import GPU
from tests.lab.errors import must


def reached(lab, name):
    """Which of the three stages show in a cluster and its node."""
    api, node = lab.clusters[name].api, lab.node(f"gpu-{name}")
    signs = {
        "nodes": node.boots == 2 and node.state["driver"],
        "operators": api.get(f"/api/v1/nodes/{node.name}")["status"]["allocatable"].get(GPU) == "1",
        "pools": "vision" in [item["metadata"]["name"] for item in api.items("/api/v1/namespaces")],
    }
    return [stage for stage, sign in signs.items() if sign]


def helm(lab, name):
    return must(lab.clusters[name].bin / "helm", "version", "--short")[:2]


def test_the_tarball_converges_its_limit_alone_under_core_2_16_and_helm_3(lab, oldest):
    assert (oldest.version()[:5], helm(lab, "oldest")) == ("2.16.", "v3")
    assert oldest.play("site", "--limit", "cluster_oldest", "--check", "--diff").changed["gpu-oldest"] > 0
    assert reached(lab, "oldest") == []
    run = oldest.play("site", "--limit", "cluster_oldest")
    assert run.states == {"gpu-oldest": "verified", "oldest": "verified"}
    assert reached(lab, "oldest") == ["nodes", "operators", "pools"]
    assert (lab.node("gpu-newest").module_runs(), lab.clusters["newest"].writes()) == ([], [])


def test_a_git_install_converges_tag_by_tag_under_the_newest_core_and_helm_4(lab, newest):
    assert Version(newest.version()) > Version(pinned) and helm(lab, "newest") == "v4"
    done = []
    for tag, host in (("nodes", "gpu-newest"), ("operators", "newest"), ("pools", "newest")):
        run = newest.play("site", "--tags", tag, "--limit", "cluster_newest")
        done.append(tag)
        assert (run.states, reached(lab, "newest")) == ({host: "verified"}, done)


def test_the_newest_finds_nothing_to_change_in_the_work_of_either(newest):
    run = newest.play("site")
    assert (set(run.changed.values()), list(run.states.values())) == ({0}, ["verified"] * 4)


def test_the_oldest_finds_nothing_to_change_in_its_own(oldest):
    assert set(oldest.play("site", "--limit", "cluster_oldest").changed.values()) == {0}


@pytest.mark.parametrize("name", ["oldest", "newest"])
def test_validation_reports_into_the_users_folder(request, name):
    desk = request.getfixturevalue(name)
    desk.play("validate", "--limit", f"cluster_{name}", "-e", "accel_validate_tests=smoke")
    report = json.loads((desk.folder / "reports/report.json").read_text())
    assert [(node["name"], node["state"]) for node in report["nodes"]] == [(f"gpu-{name}", "healthy")]
    assert report["clusters"][0]["validation"]
