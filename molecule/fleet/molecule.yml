---
# One run of site.yml on a mixed fleet of plain hosts. The rest is in .config/molecule/config.yml.
scenario:
  name: fleet
