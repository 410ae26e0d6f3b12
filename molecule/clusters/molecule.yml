---
# Every operator on every kind of cluster. The rest is in .config/molecule/config.yml.
{}
