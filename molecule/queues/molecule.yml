---
# Queues on Kueue's real controller: see docs/lab.md. The rest is in .config/molecule/config.yml.
{}
