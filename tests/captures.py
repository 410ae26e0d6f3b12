"""Where the real captures and the vendors' schemas are. They are others' work, and not in this repository."""

import os
from pathlib import Path

SHARED = Path(os.environ.get("ACCEL_SHARED") or Path(__file__).resolve().parents[2] / "shared")
