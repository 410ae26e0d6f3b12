---
# `make generate` writes this from the declarations in plugins/plugin_utils/_config.
argument_specs:
  main:
    short_description: The fleet-wide variables
    description:
      - This role only describes them. It has no tasks, and nothing needs to run it.
    author: The accel.fleet maintainers
    options:
      accel_reboot:
        description: C(never) does what harms no running work and reports the rest as pending. C(auto)
          drains, changes and reboots.
        type: raw
        default: never
      accel_intent:
        description: C(inference) or C(multiNodeTraining). Unset tunes for the accelerator alone.
        type: raw
      accel_service:
        description: C(none), C(eks), C(gke), C(aks), C(oke) or C(openshift).
        type: raw
        default: auto
      accel_driver_owner:
        description: 'Who supplies the driver: C(host), C(operator) or C(image); see owners (docs/nodes.md).'
        type: raw
        default: auto
      accel_rdma_owner:
        description: 'Who supplies the RDMA stack: C(host), C(operator) or C(image); see owners (docs/nodes.md).'
        type: raw
        default: auto
      accel_toolkit_owner:
        description: 'Who supplies the container toolkit: C(host), C(operator) or C(image); see owners
          (docs/nodes.md).'
        type: raw
        default: auto
      accel_delivery:
        description: Tuning goes by C(ssh) or by C(nodewright). C(auto) is Nodewright where there is no
          SSH or the system is immutable.
        type: raw
        default: auto
      accel_mirror:
        description: A base URL. C(https://HOST/PATH) of any vendor becomes C(MIRROR/HOST/PATH).
        type: raw
      accel_trusted_keys:
        description: 'Fingerprints of signing keys (docs/nodes.md) to trust beside the pinned ones: a
          mirror''s own, or a vendor''s new one.'
        type: raw
      accel_registry:
        description: A registry that holds each image C(HOST/PATH) under that name.
        type: raw
      accel_proxy:
        description: C(http://[USER:PASSWORD@]HOST:PORT), for downloads on hosts, by Helm and in driver
          pods; see air-gap.md (docs/air-gap.md).
        type: raw
        no_log: true
      accel_no_proxy:
        description: Hosts, C(.domains) and addresses that are reached without it.
        type: raw
      accel_ca_file:
        description: The site's own CA certificates, as a PEM file on the controller. Hosts, Helm and
          driver pods trust them.
        type: raw
      accel_rollback:
        description: Cache the packages that a change replaces, and refuse the change if they can't be
          had.
        type: raw
        default: true
      accel_package_lock_timeout:
        description: Seconds to wait for another program's package lock.
        type: raw
        default: 300
      accel_kernel:
        description: A kernel release to install and boot, or C(latest) for the newest patch of the running
          series.
        type: raw
      accel_layers:
        description: Your own recipe layers (docs/recipes.md).
        type: raw
      accel_own_variables:
        description: Variables of your own that the check of names (docs/variables.md) lets pass. C(*)
          is a wildcard.
        type: raw
        default: []
      accel_driver_version:
        description: A branch or an exact version. Unset keeps what is installed; a bare host gets 580
          where its system has it. A host that can't use the version says so in a note, and one in no
          vendor's numbering is refused.
        type: raw
      accel_driver_update:
        description: 'Move NVIDIA''s driver to the newest of its branch: C(security) where it is vulnerable
          (docs/versions.md), C(latest) always. An exact C(accel_driver_version) wins.'
        type: raw
        default: never
      accel_replace_driver:
        description: Replace (docs/versions.md) a runfile's or a third party's NVIDIA driver by packages.
        type: raw
        default: false
      accel_driver_source:
        description: NVIDIA's packages (C(vendor)) or the C(distribution)'s.
        type: raw
        default: auto
      accel_driver_module:
        description: C(open) or C(proprietary). C(auto) keeps what is installed, else is open from Turing
          on. NVIDIA's 535 is open on Ubuntu alone.
        type: raw
        default: auto
      accel_driver_build:
        description: C(dkms) or C(precompiled). C(auto) keeps what is installed, else is precompiled on
          Azure Linux and under Secure Boot with no enrolled key.
        type: raw
        default: auto
      accel_gpudirect:
        description: C(peermem) (with OFED), C(dmabuf) or C(none).
        type: raw
        default: auto
      accel_dcgm:
        description: 'Install and run DCGM. Default: with NVIDIA''s packages.'
        type: raw
      accel_dcgm_exporter:
        description: Install and run DCGM's exporter, on hosts without a kubelet.
        type: raw
        default: false
      accel_gds:
        description: Install GPUDirect Storage.
        type: raw
        default: false
      accel_imex_peers:
        description: The addresses of a GB200 or GB300 rack's hosts. IMEX is started only with these.
        type: raw
      accel_vgpu_driver:
        description: 'A vGPU guest''s runfile under NVIDIA''s name for it: a path on the controller, or
          a URL.'
        type: raw
      accel_vgpu_token:
        description: The path of the licence token on the controller; it may be vault-encrypted.
        type: raw
      accel_vgpu_feature_type:
        description: 'C(FeatureType) in C(gridd.conf): 0, 1, 2 or 4.'
        type: raw
        default: 1
      accel_gaudi_version:
        description: 'One release for Gaudi''s driver, firmware and runtime. The operator''s is C(gaudi_operator_version).
          Default: installed, else C(1.23.0-695); C(1.21) for the first Gaudi.'
        type: raw
      accel_gaudi_external_ports:
        description: Set the cards' ports up at boot. No address is assigned.
        type: raw
        default: true
      accel_amd_version:
        description: 'The amdgpu release. The operator''s is C(amd_operator_driver_version). Default:
          installed, else C(30.10.1); C(30.30.4) on Ubuntu from kernel 6.15.'
        type: raw
      accel_advisories:
        description: Bulletins and ends of life that the collection's own data lacks, with their date.
        type: raw
        default: {}
      accel_offers:
        description: Let C(plan) and C(report) ask the repositories for newer versions, on one host of
          each kind.
        type: raw
        default: true
      accel_rdma_stack:
        description: C(doca), C(mlnx-ofed), C(inbox), C(efa) or C(none); see RDMA (docs/nodes.md).
        type: raw
        default: auto
      accel_rdma_version:
        description: 'The release of DOCA, MLNX_OFED or the EFA installer. Default: installed, else the
          stack''s default.'
        type: raw
      accel_rdma_sha256:
        description: The checksum of the MLNX_OFED or EFA archive. EFA's signature is checked in any case.
        type: raw
      accel_rdma_over_management_link:
        description: Let the operator reload the NIC driver under the management link.
        type: raw
        default: false
      accel_disable_acs:
        description: Turn PCIe ACS off at every boot, on bare metal only.
        type: raw
        default: false
      accel_engine:
        description: The container engine (docs/runtimes.md) to configure.
        type: raw
        default: auto
      accel_install_engine:
        description: 'C(containerd), C(docker) or C(podman): install the distribution''s where a host
          has no engine.'
        type: raw
      accel_toolkit_version:
        description: The container toolkit's version. Unset keeps what is installed.
        type: raw
      accel_default_runtime:
        description: 'Make the vendor''s runtime the engine''s default. Default: with a kubelet.'
        type: raw
      accel_tuning:
        description: 'C(false) applies no profile. On a vendor''s image the default is C(false), unless
          C(accel_intent) is set. Default: C(true).'
        type: raw
      accel_sysctls:
        description: A map of sysctls over the profile's; C(null) drops a key.
        type: raw
      accel_kernel_arguments:
        description: 'A list over the profile''s, or C(false) to leave the boot loader alone. Default:
          the profile''s.'
        type: raw
        default: true
      accel_aws_ofi:
        description: 'Put the NCCL OFI plugin on the program and library paths. Default: with EFA.'
        type: raw
      accel_aws_chrony:
        description: Install chrony and point it at Amazon's time service.
        type: raw
        default: false
      accel_power_limit:
        description: Each GPU's power limit, in watts.
        type: raw
      accel_clocks:
        description: 'Lock the clock: MHz, C(max), or the lowest and the highest, as C(1200,1410).'
        type: raw
      accel_ecc:
        description: Turn ECC on or off, which takes a reboot.
        type: raw
      accel_compute_mode:
        description: C(default), C(exclusive-process) or C(prohibited).
        type: raw
      accel_mig:
        description: A profile, a map of profiles to counts, C(false), or a list of C(gpus) with their
          C(profiles).
        type: raw
      accel_slurm_controller:
        description: The inventory host that runs slurmctld. Unset writes Slurm's files to C(accel_report_dir)
          instead.
        type: raw
      accel_rails:
        description: A map that gives the rails their addresses, or C(true) where they need none of ours.
          Unset leaves them as they are, and C(false) removes what we set up.
        type: raw
      accel_rail_host:
        description: 'This host''s offset in each subnet. Default: the number that ends its short name.'
        type: raw
      accel_rail_addresses:
        description: Each rail's address with its prefix length, in place of C(subnets).
        type: raw
      accel_max_unavailable:
        description: 'Nodes that may be out at once: a count, or a percentage of the cluster''s accelerator
          nodes.'
        type: raw
        default: 1
      accel_batch_label:
        description: A Node label, such as C(nvidia.com/gpu.clique). Nodes that are out at one time share
          its value.
        type: raw
      accel_node_name:
        description: The host's Node, where neither its system UUID nor its name finds it.
        type: raw
      accel_drain_timeout:
        description: How long evictions may be refused before the run halts.
        type: raw
        default: 10m
      accel_drain_force:
        description: Evict pods that have no controller, and delete pods that still refuse at the time-out.
        type: raw
        default: false
      accel_drain_ignore:
        description: Names of processes, such as a monitoring agent, whose hold on an accelerator does
          not delay a reboot.
        type: raw
        default: []
      accel_protected_selector:
        description: A label selector for pods that are never evicted. A comma means and.
        type: raw
      accel_protected_timeout:
        description: How long a node waits for protected pods or the drain hook before it is left pending.
        type: raw
        default: 1h
      accel_drain_hook:
        description: 'Beside Kubernetes, who drains a host: C(slurm), C(none), or the path of a shell
          script on the control machine. Default: C(slurm) on a host with slurmd, else C(none).'
        type: raw
      accel_reboot_timeout:
        description: How long a host may take to come back.
        type: raw
        default: 30m
      accel_ready_timeout:
        description: How long its Node may take to be Ready and offer its devices.
        type: raw
        default: 15m
      accel_rollback_reboot:
        description: Let the rollback of a failed node take a second reboot.
        type: raw
        default: false
      accel_lease_namespace:
        description: Where the Leases are. All runs on a cluster must agree.
        type: raw
        default: kube-system
      accel_lease_seconds:
        description: How long a dead run's Lease lasts; at least 5 s.
        type: raw
        default: 2m
      accel_lease_timeout:
        description: How long a node waits for other runs.
        type: raw
        default: 2h
      accel_fail_on_pending:
        description: Exit with 2 on a pending host too, as a scheduled drift check wants.
        type: raw
        default: false
      accel_sliced:
        description: The job sees only a slice of the inventory, so hosts outside a cluster are never
          disrupted.
        type: raw
        default: false
      accel_plan:
        description: The path of a saved plan (docs/plan.md), or its text. The run refuses whatever is
          not in it.
        type: raw
      accel_write_off:
        description: The nodes that the playbook C(write_off) writes off.
        type: raw
        default: []
      accel_release:
        description: Another name of C(accel_write_off).
        type: raw
        default: []
      accel_health_expect:
        description: 'What the machine type has: C(accelerators), C(nvlinks), C(rdma_ports), C(rdma_rate_gbps),
          C(acs).'
        type: raw
        default: {}
      accel_health_ignore:
        description: Checks whose findings are only notes, such as C(xid-109).
        type: raw
        default: []
      accel_health_timeout:
        description: Seconds that each command on a node may take.
        type: raw
        default: 30
      accel_health_nvidia_smi:
        description: The program, where it is off the path.
        type: raw
      accel_watch:
        description: 'Install C(accel-fleet-check) and its timer. Unset leaves it as it is. Default: C(false).'
        type: raw
      accel_watch_interval:
        description: The time between two checks; at least 10 s.
        type: raw
        default: 5m
      accel_watch_textfile_dir:
        description: The folder of the node exporter's textfile collector.
        type: raw
        default: /var/lib/prometheus/node-exporter
      accel_quarantine:
        description: 'Let the C(report) and C(validate) playbooks taint failed nodes or drain them in
          Slurm, and release healthy ones. Default: C(false).'
        type: raw
      accel_quarantine_max:
        description: 'Nodes that may be in quarantine or drained by the watch: a count, or a percentage
          of the accelerator nodes.'
        type: raw
        default: 10%
      accel_report_dir:
        description: Where the report, the plan, the snapshot and validation results go.
        type: raw
        default: reports
      accel_snapshot:
        description: 'An extra variable: report from this snapshot and leave the fleet alone.'
        type: raw
      accel_bmc:
        description: 'A host''s BMC: C(url), C(username) and C(password), and where needed C(ca_file)
          or C(verify_tls). C(accept) reads it, and C(repair) may cycle the host''s power.'
        type: raw
        no_log: true
      accel_firmware:
        description: The wanted version, or a list of them, under C(gpu), C(nic), C(bios) and C(bmc).
          The rest is held to its peers.
        type: raw
        default: {}
      accel_bios:
        description: Wanted BIOS settings, by the BMC's names. The rest are held to their peers.
        type: raw
        default: {}
      accel_accept_resume:
        description: C(false) repeats the tests that passed in an acceptance that did not end.
        type: raw
        default: true
      accel_repair_attempts:
        description: Remedies for one node in three days, before it is handed over.
        type: raw
        default: 2
      accel_repair_max_failed:
        description: 'With more nodes than this failed at once, nothing is repaired: a count, or a percentage
          of the accelerator nodes.'
        type: raw
        default: 25%
      accel_repair_webhook:
        description: A URL that gets each hand-over as JSON.
        type: raw
        no_log: true
      accel_repaired:
        description: 'An extra variable: the handed-over nodes that a person has mended, to be retested.'
        type: raw
        default: []
      accel_pools:
        description: The cluster's pools. Unset leaves the cluster alone, and C([]) removes them all.
        type: raw
      accel_teams:
        description: Namespaces, each with its members and its quota in each pool.
        type: raw
      accel_queues:
        description: C(true) gives each grant a queue (docs/pools.md), and C(false) removes them. Unset
          leaves them as they are.
        type: raw
      accel_kubeconfig:
        description: The path of the cluster's kubeconfig. It, C(accel_context) or AWX's credential (docs/credentials.md)
          is required.
        type: raw
      accel_context:
        description: The cluster's context in the kubeconfig.
        type: raw
      accel_cluster_id:
        description: The UID of the cluster's namespace C(kube-system). Nothing is done to a cluster that
          has another.
        type: raw
      accel_cluster:
        description: On a host, the name of its entry in C(accel_clusters). The report and quarantine
          prefer a Node there where several match.
        type: raw
      accel_helm:
        description: 'The Helm program. Default: C(helm).'
        type: raw
      accel_accelerator:
        description: The model, or a list of models, of node groups that are scaled to zero.
        type: raw
        default: []
      accel_chart_source:
        description: A repository, an C(oci://) prefix or a folder that replaces the vendors' chart repositories.
        type: raw
