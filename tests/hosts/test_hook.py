"""The user's own drain hook, on a host outside any cluster."""

HOOK = """TOKEN=hunter-two
cat /proc/[0-9]*/cmdline | grep -ac "TOKEN=hunter-tw[o]" >> /var/log/seen
exit 0
"""


def test_a_token_in_the_hook_is_in_no_process_list_and_no_file_stays(start_lab, tmp_path):
    lab = start_lab({"machines": {"solo": {"type": "pcie-h100"}}})
    (tmp_path / "hook").write_text(HOOK)
    run = lab.playbook("playbooks/nodes.yml", "-e", f"accel_drain_hook={tmp_path}/hook")
    node = lab.node("solo")
    assert (run.states, node.read("/var/log/seen").split()) == ({"solo": "verified"}, ["0", "0"]), run.out
    assert node.run("grep -rl hunter-two /root /tmp /var/tmp").stdout == ""
