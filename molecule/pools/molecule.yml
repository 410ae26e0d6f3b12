---
# Six pools and three teams on a real API server and scheduler. The rest is in .config/molecule/config.yml.
{}
