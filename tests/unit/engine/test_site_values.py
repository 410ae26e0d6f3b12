"""Sysctls and attributes that the site sets too."""

import pytest

from tests.unit.engine.running import Running

KEY, GOVERNOR = "net.ipv4.conf.all.rp_filter", "/sys/devices/system/cpu/cpu*/cpufreq/scaling_governor"
SYSCTL = {"type": "sysctl", "settings": {KEY: "0"}}


@pytest.fixture
def host(scratch):
    scratch.put("/proc/sys/net/ipv4/conf/all/rp_filter", "1\n")
    return Running(scratch)


def row(result):
    return next(row["change"] for row in result["plan"] if row["change"].startswith("set from"))


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/etc/sysctl.d/99-site.conf", f"{KEY} = 1\n"),
        ("/etc/sysctl.d/99-site.conf", "-net/ipv4/conf/all/rp_filter=1\r\n"),
        ("/usr/lib/sysctl.d/50-default.conf", "net.ipv4.conf.*.rp_filter = 1\n"),
        ("/etc/sysctl.conf", f"{KEY}=1\n"),
    ],
)
def test_the_plan_names_the_file_whose_sysctl_is_overridden(host, scratch, path, text):
    scratch.put("/etc/sysctl.d/10-other.conf", "vm.swappiness = 1\n")
    scratch.put(path, text)
    assert row(host.apply(SYSCTL, check=True)) == f"set from 1 to 0, over the 1 of {path}"
    assert path in host.apply(SYSCTL)["notes"][0]
    assert (scratch.read(path), host.apply(SYSCTL)["notes"]) == (text, [])


def test_an_image_names_it_in_a_note(scratch):
    scratch.put("/etc/sysctl.d/99-site.conf", f"{KEY} = 1\n")
    assert f"/etc/sysctl.d/99-site.conf sets {KEY} to 1" in scratch.run(SYSCTL, check=True)["notes"][0]


def test_a_file_that_agrees_is_not_named(host, scratch):
    scratch.put("/etc/sysctl.d/10-site.conf", f"{KEY} = 1\n")
    scratch.put("/etc/sysctl.d/99-site.conf", f"{KEY} = 0\n#{KEY} = 2\n")
    result = host.apply(SYSCTL, check=True)
    assert (row(result), result["notes"]) == ("set from 1 to 0", [])


def test_the_plan_names_a_tuned_profile(host, scratch):
    scratch.put("/etc/tuned/active_profile", "site\n")
    scratch.put("/etc/tuned/site/tuned.conf", f"[sysctl]\n{KEY}=1\n")
    assert "tuned profile site" in row(host.apply(SYSCTL, check=True))


def test_the_plan_names_the_file_whose_attribute_is_overridden(host, scratch):
    path = GOVERNOR.replace("*", "0")
    scratch.put(path, "powersave\n")
    scratch.put("/etc/tmpfiles.d/site.conf", f"w {path} - - - - powersave\n")
    result = host.apply({"type": "attribute", "glob": GOVERNOR, "value": "performance"}, check=True)
    assert row(result).endswith("over the powersave of /etc/tmpfiles.d/site.conf")
