"""Small outputs of our own, in the vendors' formats."""

import json


def rvs(*results):
    """As rvs/src/rvsexec_do_yaml.cpp of ROCm/ROCmValidationSuite 21584e14 prints its summary."""
    double, single = (f"+{mark * 69}+" for mark in "=-")
    rows = [
        f"| {f'action_{at}':32} | {'GST':14} | \x1b[{32 if result == 'PASS' else 31}m{result:14}\x1b[0m  |"
        for at, result in enumerate(results)
    ]
    head = f"| {'Action Name':32} | {'Module':14} | {'Result':14}  |"
    return "\n".join(
        [double, f"|{'ROCm Validation Suite (RVS) Summary':^69}|", double, head, double, *rows, single, ""]
    )


def mlxlink(**changes):
    fields = {
        "State": "Active",
        "Effective Physical BER": "15E-255",
        "Raw Physical BER": "5E-10",
        "Recommendation": "No issue was observed",
        "Temperature [C]": "61 [-10..80]",
        "Voltage [mV]": "3235.5 [2970..3630]",
        "Rx Power Current [dBm]": "3.5,3.2 [-9.9..6.9]",
        "Tx Power Current [dBm]": "2.1,1.2 [-6.9..6.9]",
    }
    return json.dumps({"result": {"output": {"Info": fields | changes}}, "status": {"code": 0, "message": "success"}})


LLDP = json.dumps(
    {
        "lldp": {
            "interface": {
                "eth0": {"chassis": {"leaf": {"id": {"value": "a"}}}, "port": {"id": {"value": "swp1"}, "mfs": "9216"}}
            }
        }
    }
)
