---
# Queues on Kueue's real controller: see docs/lab-cluster.md. The rest is in .config/molecule/config.yml.
{}
