"""A real Kubernetes control plane with stand-ins for the kubelet and the vendors' operators."""

from .cluster import LabCluster

__all__ = ["LabCluster"]
