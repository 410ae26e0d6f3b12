import json

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._engine.converge import converge

from tests.unit.engines.helpers import Running

OURS, PLUGINS = "/etc/cdi/nvidia.yaml", "/var/run/cdi/k8s.device-plugin.nvidia.com-gpu.json"
CDI = {"id": "cdi", "component": "runtime", "type": "cdi", "path": OURS, "module": "nvidia", "of_plugin": PLUGINS}
CDI |= {"generate": ["nvidia-ctk", "cdi", "generate"], "list": ["nvidia-ctk", "cdi", "list"], "kind": "nvidia.com/gpu"}
SOUND = """cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
- name: "0"
  containerEdits:
    deviceNodes:
    - path: /dev/nvidia0
containerEdits:
  hooks:
  - path: /usr/bin/nvidia-cdi-hook
  mounts:
  - {hostPath: /usr/bin/nvidia-ctk, containerPath: /only/in/the/container}
"""


def of_plugin(device, name="0"):
    return json.dumps({"devices": [{"name": name, "containerEdits": {"deviceNodes": [{"path": device}]}}]})


def check(scratch, files, complaint="", restart=False, listing=""):
    present = ("/dev/nvidia0", "/usr/bin/nvidia-cdi-hook", "/usr/bin/nvidia-ctk", "/sys/module/nvidia/x", "/var/lib/x")
    for path, text in {**dict.fromkeys(present, ""), OURS: SOUND, **files}.items():
        scratch.put(path, text).chmod(0o755)
    recipe = {"resources": [CDI], "scopes": ["runtime"], "system": {"packages": "apt"}, "install": False}
    recipe |= {"kernel": "6.8.0-51-generic", "lock_seconds": 0}
    host = Running(scratch.root, listing, complaint)
    return converge(host, recipe, check_mode=True, safe=False, restart=restart)


def plugin(strategy, serving=True):
    process = {"/proc/7/comm": "nvidia-device-p\n", "/proc/7/environ": f"A=b\0DEVICE_LIST_STRATEGY={strategy}\0"}
    return {**process, "/var/lib/kubelet/device-plugins/nvidia-gpu.sock": ""} if serving else process


@pytest.mark.parametrize(
    ("files", "missed"),
    [(plugin("cdi-annotations,cdi-cri"), True), (plugin("envvar"), False), (plugin("cdi-cri", serving=False), False)],
    ids=["by-cdi", "by-environment", "starting"],
)
def test_the_plugins_specification_is_missed_only_where_pods_need_it(scratch, files, missed):
    assert [text.startswith(f"{PLUGINS} is missing") for text in check(scratch, files)["problems"]] == [True] * missed


def test_the_operators_hook_is_missed_only_while_the_plugin_uses_cdi(scratch):
    files = {PLUGINS: of_plugin("/usr/local/nvidia/toolkit/nvidia-cdi-hook")}
    (problem,) = check(scratch, files | plugin("cdi-cri"))["problems"]
    assert problem.endswith("Run the operators playbook first")
    assert check(scratch, files | plugin("envvar"))["verified"]


def test_a_specification_for_a_replaced_gpu_is_stale(scratch):
    listing = "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-1a2b)\n"
    files = {PLUGINS: of_plugin("/dev/nvidia0", "GPU-1a2b")}
    assert check(scratch, files, listing=listing)["verified"]
    (problem,) = check(scratch, files, listing=listing.replace("1a2b", "3c4d"))["problems"]
    assert "names GPU-1a2b, which this host does not have" in problem


def test_a_copy_beside_the_plugins_specification_must_go(scratch):
    complaint = f'level=warning msg="{PLUGINS}: [conflicting device gpu=0 (specs {PLUGINS}, /var/run/cdi/b.json)]"'
    (problem,) = check(scratch, {PLUGINS: of_plugin("/dev/nvidia0")}, complaint)["problems"]
    assert problem.endswith("Remove the other file")


def test_sound_specifications_are_left_alone(scratch):
    assert check(scratch, {PLUGINS: of_plugin("/dev/nvidia0")})["verified"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (SOUND.replace("nvidia0", "nvidia9"), ""),
        (SOUND.replace("/usr/bin/nvidia-cdi", "/usr/local/nvidia/toolkit/nvidia-cdi"), ""),
        ("", f'level=warning msg="{OURS}: [failed to parse CDI Spec]"\n'),
        (SOUND.replace("nvidia.com/gpu", "nvidia.com/gpux"), ""),
    ],
    ids=["device", "hook", "empty", "kind"],
)
def test_a_broken_specification_of_ours_is_generated_anew(scratch, text, complaint):
    assert [change["change"] for change in check(scratch, {OURS: text}, complaint)["plan"]] == ["generate"]


@pytest.mark.parametrize(
    ("path", "text", "remedy"),
    [
        (PLUGINS, of_plugin("/dev/nvidia9"), "Delete the device plugin's pod"),
        (PLUGINS, of_plugin("/dev/nvidia0")[:20], "Delete the device plugin's pod"),
        ("/var/run/cdi/nvidia.yaml", SOUND.replace("nvidia0", "nvidia9"), f"It hides {OURS}"),
    ],
    ids=["device", "cut-short", "hides-ours"],
)
def test_anothers_is_named_and_fails_no_node_that_is_being_changed(scratch, path, text, remedy):
    result = check(scratch, {path: text})
    (problem,) = result["problems"]
    assert problem.startswith(path) and remedy in problem and not result["plan"]
    drained = check(scratch, {path: text}, restart=True)
    assert drained["verified"] and remedy in drained["notes"][0]
