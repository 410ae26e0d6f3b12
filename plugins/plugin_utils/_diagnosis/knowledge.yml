---
# The classes follow the first action in NVIDIA's Xid catalogue. The alert rules use the failed ones too.
xids:
  classes:
    - meaning: the GPU has fallen off the bus
      severity: failed
      codes: [79]
      action: Drain and reboot the node. If this returns, have the GPU and its riser serviced.
    - meaning: double-bit memory error
      severity: failed
      codes: [48, 171, 172]
      action: Drain and reboot the node, which remaps the row. If remapping fails, have the GPU replaced.
    - meaning: auxiliary power is not connected
      severity: failed
      codes: [54]
      action: Drain the node and have the GPU's power cables checked.
    - meaning: NVLink error
      severity: failed
      codes: [74, 144, 145, 146, 147, 148, 149, 150]
      action: Drain and reboot the node. If this returns, have the GPU baseboard serviced.
    - meaning: hardware or firmware fault
      severity: failed
      codes: [46, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158]
      action: Drain and reboot the node, which resets the GPU. If this returns, have the GPU serviced.
    - meaning: the virtual machine must restart
      severity: failed
      codes: [151]
      action: Drain the node and restart the virtual machine.
    - meaning: the software or the firmware needs an update
      severity: degraded
      codes: [78]
      action: Update the driver, the vGPU software or the firmware to releases that fit each other.
    - meaning: unified memory must be checked
      severity: degraded
      codes: [159]
      action: Check whether the jobs use unified memory (UVM). If they do, drain the node and reset the GPU.
    - meaning: an application is suspected
      severity: note
      codes: [11, 13, 25, 31, 32, 69, 80]
      action: Restart the application and debug it. The node needs nothing.
    - meaning: an error that ended one application
      severity: note
      codes: [8, 39, 40, 41, 60, 68, 70, 71, 72, 75, 76, 77, 82, 83, 84, 85, 86, 88, 89, 94, 96, 97, 98, 99, 100,
              101, 102, 103, 104, 105, 126, 127, 128, 129, 130, 131, 132, 133, 134, 135, 139]
      action: Restart the application. If different applications meet it on this GPU, have the GPU serviced.
    - meaning: for information
      severity: note
      codes: [37, 38, 43, 44, 63, 66, 67, 92, 93, 106, 107, 121, 137, 141, 152, 153, 157, 160, 161]
      action: None now.
    - meaning: it follows another error
      severity: note
      codes: [45, 154]
      action: Act on the error before it, if there is one.
  unlisted:
    meaning: a code that this collection does not know
    severity: degraded
    action: Look the code up in NVIDIA's Xid catalogue.

# GPUs on a baseboard, by its number of NVSwitches. `managed` is an HGX board that hides them behind NICs.
boards: {"4": 8, "6": 8, "12": 16, managed: 8}

nvlink:
  # Bridges between cards are optional, so their links may be inactive.
  cards: (?i)PCIe|NVL|FHHL
