---
# Systems that a node can wear. Underneath, each is the same Debian image. A node first boots the first of `kernels`.
#
# On apt, `series` are the kernels in the archive, by the suffix of their metapackages. Each has its CONFIG_CC_VERSION_TEXT,
# and `slim` if its image metapackage leaves linux-modules-extra out. A system with a `name` is that one on another series.
# The compilers of 22.04 are those in dell/dkms 793fdab, dkms.in; that of 24.04 is from public kernel configurations.
# The 6.17 kernels are those in Mellanox/doca-driver-build f37f630.
ubuntu-22.04: &jammy
  manager: apt
  bootloader: grub
  release: {ID: ubuntu, ID_LIKE: debian, VERSION_ID: "22.04", VERSION_CODENAME: jammy, UBUNTU_CODENAME: jammy,
            NAME: Ubuntu, PRETTY_NAME: Ubuntu 22.04.5 LTS}
  gcc: 11
  kernels: &jammy-ga {5.15.0-130-generic: 5.15.0-130.140, 5.15.0-131-generic: 5.15.0-131.141}
  series:
    generic:
      kernels: *jammy-ga
      compiler: gcc (Ubuntu 11.4.0-1ubuntu1~22.04) 11.4.0
    generic-hwe-22.04:
      kernels: &jammy-hwe {6.8.0-51-generic: 6.8.0-51.52~22.04.1, 6.8.0-52-generic: 6.8.0-52.53~22.04.1}
      compiler: x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0
ubuntu-22.04-hwe: {<<: *jammy, name: ubuntu-22.04, kernels: *jammy-hwe}
ubuntu-24.04: &noble
  manager: apt
  bootloader: grub
  release: {ID: ubuntu, ID_LIKE: debian, VERSION_ID: "24.04", VERSION_CODENAME: noble, UBUNTU_CODENAME: noble,
            NAME: Ubuntu, PRETTY_NAME: Ubuntu 24.04.1 LTS}
  gcc: 13
  kernels: &noble-ga {6.8.0-51-generic: 6.8.0-51.52, 6.8.0-52-generic: 6.8.0-52.53}
  series:
    generic:
      kernels: *noble-ga
      compiler: &gcc-13 x86_64-linux-gnu-gcc-13 (Ubuntu 13.3.0-6ubuntu2~24.04.1) 13.3.0
    aws:
      kernels: &noble-aws {6.17.0-1007-aws: 6.17.0-1007.7~24.04.1, 6.17.0-1010-aws: 6.17.0-1010.10~24.04.1}
      compiler: *gcc-13
      slim: true
ubuntu-24.04-aws: {<<: *noble, name: ubuntu-24.04, kernels: *noble-aws}
debian-12:
  manager: apt
  bootloader: grub
  release: {ID: debian, VERSION_ID: "12", VERSION_CODENAME: bookworm, NAME: Debian GNU/Linux,
            PRETTY_NAME: Debian GNU/Linux 12 (bookworm)}
  gcc: 12
  kernels: &bookworm {6.1.0-28-amd64: 6.1.119-1, 6.1.0-29-amd64: 6.1.123-1}
  series:
    amd64: {kernels: *bookworm, compiler: gcc-12 (Debian 12.2.0-14) 12.2.0}
rocky-9:
  manager: dnf
  bootloader: bls
  release: {ID: rocky, ID_LIKE: rhel centos fedora, VERSION_ID: "9.6", PLATFORM_ID: "platform:el9",
            NAME: Rocky Linux, PRETTY_NAME: Rocky Linux 9.6 (Blue Onyx)}
  kernels: {5.14.0-570.17.1.el9_6.x86_64: 5.14.0-570.17.1.el9_6, 5.14.0-570.18.1.el9_6.x86_64: 5.14.0-570.18.1.el9_6}
amazon-2023:
  manager: dnf
  bootloader: bls
  release: {ID: amzn, ID_LIKE: fedora, VERSION_ID: "2023", PLATFORM_ID: "platform:al2023",
            NAME: Amazon Linux, PRETTY_NAME: Amazon Linux 2023.8.20250915}
  kernels: {6.1.175-219.357.amzn2023.x86_64: 6.1.175-219.357.amzn2023, 6.1.176-221.360.amzn2023.x86_64: 6.1.176-221.360.amzn2023}
  # gnupg2-minimal has gpg alone: amazonlinux/amazon-linux-2023, issues 414 and 791.
  lacks: [/usr/bin/gpgv, /usr/bin/gpg-agent]
sles-15:
  manager: zypper
  bootloader: grub2
  release: {ID: sles, ID_LIKE: suse, VERSION_ID: "15.7", NAME: SLES, PRETTY_NAME: SUSE Linux Enterprise Server 15 SP7}
  kernels: {6.4.0-150700.51-default: 6.4.0-150700.51.1, 6.4.0-150700.53.3-default: 6.4.0-150700.53.3.1}
cos:
  manager: null
  bootloader: null
  release: {ID: cos, VERSION_ID: "117", NAME: Container-Optimized OS, PRETTY_NAME: Container-Optimized OS from Google}
  kernels: {6.6.56+: 6.6.56}
