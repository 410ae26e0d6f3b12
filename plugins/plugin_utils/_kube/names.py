"""The prefix of our labels and annotations, and the names that pools and teams have in the cluster."""

from __future__ import annotations

PREFIX = "accel.fleet/"

# Nodes and pods.
POOL = PREFIX + "pool"
DIVISION = PREFIX + "division"
GPUS = PREFIX + "gpus"
MEMORY = PREFIX + "memory-gb"
RDMA = PREFIX + "rdma"
GPUDIRECT = PREFIX + "gpudirect"
NVLINK = PREFIX + "nvlink"
NVLINK_DOMAIN = PREFIX + "nvlink-domain"
SAME_DOMAIN = PREFIX + "same-nvlink-domain"
SAME_LEAVES = PREFIX + "same-leaves"
ANY_GPU = PREFIX + "gpu"
PROBE = PREFIX + "probe"
# On a node whose GPUs a fabric is moving: the number of its GPUs that are not the fabric's. Also the key of the taint.
MOVING = PREFIX + "fabric"
NETWORKS = "k8s.v1.cni.cncf.io/networks"

# Namespaces.
TEAM = PREFIX + "team"
GRANTED = PREFIX + "pools"
DEFAULT_POOL = PREFIX + "default-pool"
PRIVILEGED = PREFIX + "privileged"
# Each validation makes one whose name starts so.
VALIDATION_PREFIX = "accel-validate-"

# Everything that is deleted once it is no longer declared carries this label.
PART, PART_VALUE = PREFIX + "part", "pools"
OURS = f"{PART}={PART_VALUE}"
DESCRIPTION = PREFIX + "description"

CLASS_PREFIX = "accel-"


def class_of(pool: str) -> str:
    return CLASS_PREFIX + pool
