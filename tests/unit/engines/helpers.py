from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output
from ansible_collections.accel.fleet.plugins.plugin_utils._container_engines.configure import engine_resources

BINARY = "/usr/bin/nvidia-container-runtime"
NVIDIA = {"name": "nvidia", "binary": BINARY, "default": True, "cdi": True}
MAIN = "/etc/containerd/config.toml"
DROP_IN = "/etc/containerd/conf.d/zz-accel-fleet-nvidia.toml"
DAEMON = "/etc/docker/daemon.json"
CRI = {1: "cri", 2: "io.containerd.grpc.v1.cri", 3: "io.containerd.cri.v1.runtime", 4: "io.containerd.cri.v1.runtime"}


class Running(Host):
    """A scratch root taken for the running system. Its units are all active, and its programs have one answer."""

    def __init__(self, root, out="", err=""):
        super().__init__(str(root))
        self.live, self.answer = True, Output(0, out, err)

    def path(self, path):
        return f"{self.root}{path}"

    def glob(self, pattern):
        return Host(self.root).glob(pattern)

    def _start(self, argv, timeout, env, *_limits):
        return Output(0, "ActiveState=active\n", "") if argv[0] == "systemctl" else self.answer


def configured(name, files, runtime=NVIDIA, **engine):
    """All files after one run. A second run must change none."""
    engine = {"name": name, **engine}
    after = {**files, **{r["path"]: r["content"] for r in engine_resources(engine, files, runtime)}}
    again = {r["path"]: r["content"] for r in engine_resources(engine, after, runtime)}
    assert {**after, **again} == after
    return after


def flat(data, above=()):
    if not isinstance(data, dict):
        return {above: data}
    return {key: value for name, inner in data.items() for key, value in flat(inner, (*above, name)).items()}


def differences(before, after):
    before, after = flat(before), flat(after)
    return {key: after.get(key) for key in before.keys() | after.keys() if before.get(key) != after.get(key)}


def lost_lines(before, after):
    """The old lines that are not in the new text, unchanged and in order."""
    lost, rest = [], after.splitlines(keepends=True)
    for line in before.splitlines(keepends=True):
        if line in rest:
            rest = rest[rest.index(line) + 1 :]
        else:
            lost.append(line.strip())
    return lost


def only_added(before, after):
    characters = iter(after)
    return all(character in characters for character in before)
