---
machines:
  h100:
    type: hgx-h100
    files:
      # A provider's image: one file discards kernel arguments, and one outlasts any numbered sysctl file.
      /etc/default/grub.d/provider.cfg: |
        GRUB_CMDLINE_LINUX_DEFAULT="consoleblank=0"
        GRUB_CMDLINE_LINUX="console=ttyS1 iommu=pt"
      /etc/sysctl.d/cloud-optimization.conf: |
        net.ipv4.conf.all.arp_ignore = 0
  b200: {type: hgx-b200, os: rocky-9}
  v100: {type: v100, os: sles-15}
  gb200: {type: gb200}
  gaudi3: {type: gaudi3, os: ubuntu-22.04}
  mi300x: {type: mi300x, os: debian-12}
  vgpu:
    type: vgpu
    vars:
      accel_vgpu_driver: "{{ accel_mirror }}/files.lab.invalid/NVIDIA-Linux-x86_64-580.105.08-grid.run"
      accel_vgpu_token: "{{ inventory_dir }}/../../molecule/fleet/licence.tok"
  aws: {type: aws-p5}
  cos: {type: gcp-h100}
vars:
  accel_max_unavailable: 100%
