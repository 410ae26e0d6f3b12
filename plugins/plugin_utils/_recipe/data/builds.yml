---
# What DKMS needs. The RDMA stack and the driver both build modules, and either may be installed alone.

- {name: for the driver, when: {dkms: true, components: driver}, set: {builds: true}}
- {name: for the RDMA stack, when: {rdma_dkms: true, components: rdma}, set: {builds: true}}

- name: headers for each kernel that may boot
  component: shared
  when: {builds: true}
  resources:
    headers:
      type: packages
      early: true
      remedy: >-
        Modules need the headers of exactly that kernel, and no other kernel is installed unasked. Add a repository that
        still has them, or move to a current kernel with the kernel playbook.
    dkms: {type: packages, early: true, packages: {dkms: true}}
- name: SLES has no DKMS in its own modules
  component: shared
  when: {builds: true, system: sles}
  resources:
    dkms: {remedy: "Add a repository that has dkms, or set accel_driver_build to precompiled."}
- name: Debian's headers
  component: shared
  when: {builds: true, packages: apt}
  resources:
    headers: {packages: {"linux-headers-{kernel}": true}}
- name: headers for the kernels that the site's own upgrades bring, which dnf and zypper see to themselves
  component: shared
  when: {builds: true, packages: apt, kernel_flavour: true}
  resources:
    later_headers:
      type: packages
      early: true
      packages: {"linux-headers-{kernel_flavour}": true}
      extras: ["*"]
      follows: "linux-image-{kernel_flavour}"
      remedy_of_extras: Without it a new kernel gets no modules, so install it with the next one or use the kernel playbook.
- name: RPM headers
  component: shared
  when: {builds: true, packages: [dnf, zypper]}
  resources:
    headers: {packages: {"{kernel_package}-devel": true}, version: "{kernel_version}"}
- name: DKMS on RHEL 9 and later would else pull the newest kernel in
  component: shared
  when: {builds: true, system: el, release: {min: "9"}}
  resources:
    matched_headers: {type: packages, early: true, packages: {"{kernel_package}-devel-matched": true}, version: "{kernel_version}",
                      last_kernel: true}
- name: Amazon's extra modules
  component: shared
  when: {builds: true, system: amzn}
  resources:
    headers: {packages: {"{kernel_package}-modules-extra": true}}
- name: DKMS comes from EPEL
  component: shared
  when: {builds: true, system: el}
  resources:
    epel:
      type: repository
      url: https://dl.fedoraproject.org/pub/epel/{release}/Everything/{arch}/
      keys: ["https://dl.fedoraproject.org/pub/epel/RPM-GPG-KEY-EPEL-{release}"]
      enable: [crb, "codeready-builder-for-rhel-{release}-{arch}-rpms"]
- name: holds on dnf
  component: shared
  when: {system: [el, amzn], components: [rdma, driver, runtime]}
  unless: {driver_owner: [image, operator], rdma_owner: [image, operator, none], toolkit_owner: [image, operator]}
  resources:
    versionlock: {type: packages, early: true, permanent: true, packages: {python3-dnf-plugin-versionlock: true}}
