"""A stand-in for a lab node's BMC, whose ComputerSystem.Reset switches the node's power."""

from .guest.files import load, put, save
from .guest.trees import serial
from .redfish import ROOT, SESSIONS, USERNAME, Chassis, Fault, link, resource

SYSTEM = f"{ROOT}/Systems/1"
RESET = f"{SYSTEM}/Do/ComputerSystem.Reset"
# As in DMTF's mockup public-rackmount1, which has no PowerCycle.
KINDS = ("On", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart", "Nmi", "ForceOn", "PushPowerButton")


class Bmc(Chassis):
    """A cold start ends the faults in `mends`. `resets` has the types that were asked for."""

    def __init__(self, folder, node, kinds=KINDS, mends=("never_returns", "gpu_off_bus")):
        self.node, self.kinds, self.mends, self.resets = node, kinds, mends, []
        super().__init__(folder)

    def variables(self):
        access = {"url": self.url, "username": USERNAME, "password": self.password, "ca_file": str(self.ca_file)}
        return {"accel_bmc": access}

    def tree(self):
        machine = self.node.machine
        system = {
            "UUID": machine["system_uuid"].upper(),
            "SerialNumber": serial(machine),
            "PowerState": "On" if (self.node.folder / "on").exists() else "Off",
            "Actions": {"#ComputerSystem.Reset": {"target": RESET, "ResetType@Redfish.AllowableValues": self.kinds}},
        }
        found = [
            resource(ROOT, "ServiceRoot.v1_20_0", Systems=link(f"{ROOT}/Systems"), Links={"Sessions": link(SESSIONS)}),
            {**link(f"{ROOT}/Systems"), "Members": [link(SYSTEM)]},
            resource(SYSTEM, "ComputerSystem.v1_27_0", **system),
        ]
        return {one["@odata.id"]: one for one in found}

    def _act(self, path, body):
        if path != RESET or (kind := body.get("ResetType")) not in self.kinds:
            raise Fault(400, "The parameter ResetType has a value that is not in its list.")
        self.resets.append(kind)
        if kind in ("ForceOff", "PowerCycle"):
            self.node.power_off()
            faults = load(self.node.shared / "faults.json")
            save(
                self.node.shared / "faults.json", {key: value for key, value in faults.items() if key not in self.mends}
            )
        if kind in ("On", "PowerCycle"):
            put(self.node.folder / "on", "")
        return 204, None, {}
