---
# Tuning by accelerator, intent and service. The values are those of NVIDIA's Nodewright profiles and of Intel's and
# AMD's guides; docs/recipes.md says where we differ. Later layers replace a kernel argument by its key.

- {name: by default, set: {tuning: true, profile: generic}}
- {name: a vendor's image is left alone, when: {driver_owner: image, immutable: false, intent: null}, set: {tuning: false}}
- {name: profiles by model, when: {model: [h100, gb200, gb300, vr200]}, set: {profile: "{model}"}}
# Another profile has other kernel arguments, and would reboot a host that works.
- name: a host that was tuned for the small cards beside its accelerators stays so
  when: {model_is_outnumbered: true, found_sysctls: net.core.default_qdisc}
  unless: {found_sysctls: net.ipv4.conf.all.arp_announce}
  set: {profile: generic}
- {name: Gaudi, when: {vendor: intel}, set: {profile: gaudi}}
- {name: MI300X and its kin, when: {model: [mi300x, mi308x, mi325x]}, set: {profile: mi300x}}
- {name: turned off, when: {tuning: false}, set: {profile: none}}
- {name: a whole system, set: {sysctl_only: false}}
- {name: read-only systems, when: {immutable: true}, set: {sysctl_only: true}}
- {name: GKE, when: {service: gke}, set: {sysctl_only: true}}

- name: every profile
  component: tuning
  unless: {profile: none}
  resources:
    tuning: {type: sysctl, optional: [kernel.sched_*, kernel.numa_balancing, net.ipv6.*]}
    boot: {type: kernel_arguments}
    governor: {type: attribute, glob: "/sys/devices/system/cpu/cpu*/cpufreq/scaling_governor", value: performance}

- name: generic
  component: tuning
  when: {profile: generic}
  resources:
    tuning:
      settings:
        vm.swappiness: 1
        net.ipv4.tcp_congestion_control: bbr
        net.core.netdev_max_backlog: 10000
        net.ipv4.tcp_max_syn_backlog: 8192
        net.core.default_qdisc: fq

- name: NVIDIA's base
  component: tuning
  when: {profile: [h100, gb200, gb300, vr200]}
  resources:
    tuning:
      settings:
        net.ipv4.conf.all.arp_announce: 2
        net.ipv4.conf.default.arp_announce: 2
        net.ipv4.conf.all.arp_ignore: 1
        net.ipv4.conf.default.arp_ignore: 1
    boot: {arguments: {init_on_alloc: init_on_alloc=0}}
    tuning_umad: {type: kernel_module, name: ib_umad, optional: true}
- name: H100
  component: tuning
  when: {profile: h100}
  resources:
    boot: {arguments: {iommu: iommu=pt, pci=realloc=off: pci=realloc=off}}
- name: H100 without ACS
  component: tuning
  when: {profile: h100, disable_acs: true, bare_metal: true}
  resources:
    boot: {arguments: {acs: "pci=disable_acs_redir=pci:0:0"}}
- name: Grace systems
  component: tuning
  when: {profile: [gb200, gb300, vr200]}
  resources:
    tuning:
      settings:
        fs.inotify.max_user_instances: 65535
        fs.inotify.max_user_watches: 524288
        kernel.threads-max: 16512444
        vm.min_free_kbytes: 65536
        vm.overcommit_memory: 1
    boot:
      arguments:
        iommu.passthrough: iommu.passthrough=1
        numa_balancing: numa_balancing=disable
        earlycon: earlycon
        hugepages_2M: hugepagesz=2M hugepages=5128
        hugepages_512M: hugepagesz=512M hugepages=4
        default_hugepagesz: default_hugepagesz=2M
    stack: {type: limit, unit: containerd.service, limit: STACK, value: 67108864}
- name: Grace systems, on the unit that really starts containers
  component: tuning
  when: {profile: [gb200, gb300, vr200], engine_unit: true}
  unless: {engine: docker}
  resources:
    stack: {unit: "{engine_unit}"}
- name: Grace systems with 4k pages
  component: tuning
  when: {profile: [gb200, gb300, vr200], hugepage_sizes: "1048576"}
  resources:
    boot: {arguments: {hugepages_512M: null, hugepages_1G: hugepagesz=1G hugepages=2}}

- name: Gaudi
  component: tuning
  when: {profile: gaudi}
  resources:
    tuning: {settings: {vm.nr_hugepages: "{gaudi_hugepages}"}, at_least: [vm.nr_hugepages]}
- name: MI300X
  component: tuning
  when: {profile: mi300x}
  resources:
    tuning: {settings: {kernel.numa_balancing: 0}}
    boot: {arguments: {pci=realloc=off: pci=realloc=off, iommu: iommu=pt}}
    idle_state: {type: attribute, glob: "/sys/devices/system/cpu/cpu*/cpuidle/state2/disable", value: 1}
- name: MI300X beside Intel processors
  component: tuning
  when: {profile: mi300x, cpu_vendor: intel}
  resources:
    boot: {arguments: {intel_iommu: intel_iommu=on}}

- name: inference
  component: tuning
  when: {intent: inference, profile: [h100, gb200, vr200]}
  resources:
    tuning: {settings: {vm.swappiness: 1}}
    boot: {arguments: {hugepages_2M: hugepagesz=2M hugepages=8192, hugepages_512M: null, hugepages_1G: null}}
- name: inference, the scheduler
  component: tuning
  when: {intent: inference, profile: [h100, gb200]}
  unless: [{service: [eks, aks, gke]}, {profile: gb200, release: {min: "22.10"}}, {profile: gb200, system: [debian, el, sles, azurelinux]}]
  resources:
    tuning: {settings: {kernel.sched_latency_ns: 1000000, kernel.sched_min_granularity_ns: 100000}}
- name: multi-node training
  component: tuning
  when: {intent: multiNodeTraining, profile: [h100, gb200, vr200]}
  resources:
    tuning:
      settings:
        net.core.rmem_max: 536870912
        net.core.wmem_max: 536870912
        net.core.rmem_default: 134217728
        net.core.wmem_default: 134217728
        net.ipv4.tcp_rmem: 4096 87380 268435456
        net.ipv4.tcp_wmem: 4096 65536 268435456
        net.core.netdev_max_backlog: 10000
        net.ipv4.tcp_max_syn_backlog: 8192
        net.core.default_qdisc: fq
        net.ipv4.tcp_congestion_control: bbr

- name: EKS and AKS keep their interfaces' addresses
  component: tuning
  when: {service: [eks, aks], profile: [h100, gb200, gb300, vr200], sysctl_only: false}
  resources:
    mac_policy:
      type: file
      path: /etc/systemd/network/99-default.link.d/mac-address-policy.conf
      content: "[Link]\nMACAddressPolicy=none\n"
- name: GKE
  component: tuning
  when: {service: gke}
  unless: {profile: none}
  resources:
    tuning: {settings: {net.ipv4.tcp_congestion_control: null}}
- name: GKE's GB200
  component: tuning
  when: {service: gke, profile: gb200}
  resources:
    tuning: {settings: {vm.max_map_count: 262144}}
- name: OCI's GB300
  component: tuning
  when: {service: oke, profile: gb300}
  resources:
    tuning:
      settings: {net.ipv6.conf.default.disable_ipv6: 0, net.ipv6.conf.all.disable_ipv6: 0, net.ipv6.conf.default.accept_ra: 1}
    boot: null
- name: OCI's GB300, where CUDA can't start with passthrough
  component: tuning
  when: {service: oke, profile: gb300, kernel: {max: "6.10"}}
  resources:
    boot: {type: kernel_arguments, arguments: {iommu.passthrough: iommu.passthrough=0}}
- name: sysctls only
  component: tuning
  when: {sysctl_only: true}
  resources: {boot: null, governor: null, idle_state: null, tuning_umad: null}

- name: Amazon's time service
  component: tuning
  when: {aws_chrony: true, platform: aws, immutable: false}
  resources:
    chrony: {type: packages, packages: {chrony: true}}
    time_server:
      type: edit
      path: /etc/chrony.conf
      lines: [server 169.254.169.123 prefer iburst minpoll 4 maxpoll 4]
      comment_out: '\s*pool\s'
      run: [systemctl, try-restart, chronyd.service]
- name: chrony's names in Debian
  component: tuning
  when: {aws_chrony: true, platform: aws, packages: apt}
  resources:
    time_server: {path: /etc/chrony/chrony.conf, run: [systemctl, try-restart, chrony.service]}
