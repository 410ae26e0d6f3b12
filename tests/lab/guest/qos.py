"""A stand-in for mlnx_qos, after python/mlnx_qos and dcbnetlink.py of Mellanox/mlnx-tools 8fbfd9c.

It keeps trust, the map of DSCP to priority, and PFC, until the next boot. No frame is marked or paused.
"""

from __future__ import annotations

from .files import Refusal, option
from .kernel import Kernel
from .trees import interfaces


def mlnx_qos(args: list[str]) -> None:
    name, pfc = option(args, "-i", "--interface"), option(args, "-f", "--pfc")
    trust, mapping = option(args, "--trust"), option(args, "--dscp2prio")
    if args or not name:
        raise Refusal("Bad arguments" if args else "Interface name is required")
    if trust and mapping:
        raise Refusal("trust and dscp2prio commands cannot be used at the same time.")
    if trust not in (None, "dscp", "pcp"):
        raise Refusal("Invalid trust state command. Refer to the help.")
    if pfc and (len(pfc.split(",")) != 8 or set(pfc.split(",")) - {"0", "1"}):
        raise Refusal("pfc list must have 8 items")
    if not interfaces(Kernel().machine).get(name, {}).get("id", "").startswith("15b3"):
        raise Refusal("OSError: [Errno 19] No such device")
    card = {"pfc": ["0"] * 8, "dscp": {}, **Kernel().memory.get("qos", {}).get(name, {})}
    if pfc:
        card["pfc"] = pfc.split(",")
    if trust == "pcp":
        card["dscp"] = {}
    elif trust and not card["dscp"]:
        card["dscp"] = {str(dscp): dscp >> 3 for dscp in range(64)}
    if mapping:
        _verb, dscp, priority = mapping.split(",")
        card["dscp"][dscp] = int(priority)
    if pfc or trust or mapping:
        with Kernel.change() as kernel:
            kernel.memory.setdefault("qos", {})[name] = card
    print("DCBX mode: OS controlled")
    print(f"Priority trust state: {'dscp' if card['dscp'] else 'pcp'}")
    if card["dscp"]:
        print("dscp2prio mapping:")
    for priority in range(8):
        codes = "".join(f"{int(dscp):02d}," for dscp, mapped in card["dscp"].items() if mapped == priority)
        for start in range(0, len(codes), 24):
            print(f"\tprio:{priority} dscp:{codes[start : start + 24]}")
    print("Cable len: 7\nPFC configuration:\n\tpriority    0   1   2   3   4   5   6   7")
    print("\tenabled     " + "".join(f"{flag}   " for flag in card["pfc"]))
