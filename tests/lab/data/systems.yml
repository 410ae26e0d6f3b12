---
# Systems that a node can wear. Underneath, each is the same Debian image. A node first boots the first kernel.
ubuntu-22.04:
  manager: apt
  bootloader: grub
  release: {ID: ubuntu, ID_LIKE: debian, VERSION_ID: "22.04", VERSION_CODENAME: jammy, UBUNTU_CODENAME: jammy,
            NAME: Ubuntu, PRETTY_NAME: Ubuntu 22.04.5 LTS}
  kernels: {5.15.0-130-generic: 5.15.0-130.140, 5.15.0-131-generic: 5.15.0-131.141}
ubuntu-24.04:
  manager: apt
  bootloader: grub
  release: {ID: ubuntu, ID_LIKE: debian, VERSION_ID: "24.04", VERSION_CODENAME: noble, UBUNTU_CODENAME: noble,
            NAME: Ubuntu, PRETTY_NAME: Ubuntu 24.04.1 LTS}
  kernels: {6.8.0-51-generic: 6.8.0-51.52, 6.8.0-52-generic: 6.8.0-52.53}
debian-12:
  manager: apt
  bootloader: grub
  release: {ID: debian, VERSION_ID: "12", VERSION_CODENAME: bookworm, NAME: Debian GNU/Linux,
            PRETTY_NAME: Debian GNU/Linux 12 (bookworm)}
  kernels: {6.1.0-28-amd64: 6.1.119-1, 6.1.0-29-amd64: 6.1.123-1}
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
