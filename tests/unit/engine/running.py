"""A scratch root that answers as a running machine does."""

from ansible_collections.accel.fleet.plugins.module_utils._engine.converge import converge
from ansible_collections.accel.fleet.plugins.module_utils._host import Host, Output


class Running(Host):
    """It has one unit, which starts while `starts()` is true. Any other program succeeds while `accepts()` is."""

    def __init__(self, scratch):
        super().__init__(str(scratch.root))
        files = Host(str(scratch.root))
        self.live, self.path, self.glob, self.resolve = True, files.path, files.glob, files.resolve
        self.starts = self.accepts = lambda: True
        self.active, self.restarts, self.ran = True, 0, []
        scratch.put("/var/lib/keep", "")
        scratch.put("/proc/sys/kernel/random/boot_id", "first\n")

    def which(self, program):
        return program

    def _start(self, argv, timeout, env, *_limits):
        self.ran.append(list(argv))
        if argv[0] not in ("systemctl", "journalctl"):
            return Output(0, "", "") if self.accepts() else Output(1, "", "bad setting.")
        if argv[1] == "restart":
            self.restarts, self.active = self.restarts + 1, self.starts()
        return Output(0, f"ActiveState={'active' if self.active else 'failed'}\nInvocationID={self.restarts}\n", "")

    def apply(self, *resources, check=False, restart=False, **more):
        recipe = {
            "resources": [{"id": "tuning", "component": "tuning", **resource} for resource in resources],
            "scopes": ["tuning"],
            "system": {"packages": "apt", "initramfs": ["dracut", "-f"]},
            "lock_seconds": 0,
            "install": False,
            "kernel": "6.8.0-51-generic",
            **more,
        }
        return converge(self, recipe, check_mode=check, safe=False, restart=restart)
