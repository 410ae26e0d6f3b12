---
# What runs in the pods. A script gets PROGRAM, GPUS, NODES, INDEX, JOB, LARGEST and FORWARD from its environment.
scripts:
  nccl: |
    sizes=(-b 1M -e "$LARGEST" -f 4)
    if [ "$NODES" = 1 ]; then exec "$PROGRAM" "${sizes[@]}" -g "$GPUS"; fi
    # The run's one key identifies both ends of each connection.
    mkdir -p /run/sshd
    sshd=(/usr/sbin/sshd -h /ssh/key -o AuthorizedKeysFile=/ssh/key.pub -o StrictModes=no
          -o PermitRootLogin=prohibit-password -o PasswordAuthentication=no)
    if [ "$INDEX" != 0 ]; then exec "${sshd[@]}" -D -e; fi
    "${sshd[@]}"
    options="-i /ssh/key -o UserKnownHostsFile=/ssh/known_hosts -o StrictHostKeyChecking=yes -o BatchMode=yes"
    hosts=
    for ((peer = 0; peer < NODES; peer++)); do
      until address=$(getent hosts "$JOB-$peer.$SUBDOMAIN") && ssh $options "${address%% *}" true; do sleep 2; done
      hosts+="${hosts:+,}${address%% *}:$GPUS"
    done
    forward=()
    for name in PATH LD_LIBRARY_PATH $FORWARD; do forward+=(-x "$name"); done
    exec "$(command -v mpirun)" -np $((NODES * GPUS)) -H "$hosts" -bind-to none \
      --mca plm_rsh_args "$options" --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include eth0 \
      "${forward[@]}" "$PROGRAM" "${sizes[@]}" -g 1
  hccl: |
    [ -f "$PROGRAM" ] || git clone --depth 1 https://github.com/HabanaAI/hccl_demo "${PROGRAM%/*}"
    cd "${PROGRAM%/*}"
    address=127.0.0.1
    if [ "$NODES" != 1 ]; then until address=$(getent hosts "$JOB-0.$SUBDOMAIN"); do sleep 2; done; fi
    HCCL_COMM_ID="${address%% *}:5555" exec python3 "$PROGRAM" --nranks $((NODES * GPUS)) --ranks_per_node "$GPUS" \
      --node_id "$INDEX" --size 32m --test all_reduce --loop 1000

vendors:
  nvidia:
    smoke_image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04
    smoke: for ((gpu = 0; gpu < GPUS; gpu++)); do CUDA_VISIBLE_DEVICES=$gpu /cuda-samples/vectorAdd; done
    passed: Test PASSED
    image: ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu22.04-nccl2.30.4-1-2eedd7c
    program: /opt/nccl_tests/build/all_reduce_perf
    script: nccl
  amd:
    smoke: '"$PROGRAM" -b 1M -e 1M -g "$GPUS"'
    passed: "Out of bounds values : 0 OK"
    image: docker.io/rocm/roce-workload:ubuntu24_rocm-7.0.2_rccl-7.0.2_anp-v1.2.0_ainic-1.117.5-a-56
    program: /root/rccl-tests/build/all_reduce_perf
    path: /root/ompi/install/bin
    script: nccl
  intel:
    smoke: hl-smi
    passed: HL-SMI Version
    image: vault.habana.ai/gaudi-docker/1.19.1/rhel9.4/habanalabs/pytorch-installer-2.5.1:1.19.1-26
    program: /tmp/hccl_demo/run_hccl_demo.py
    script: hccl
    # Gaudi scales out over its own ports, so there is no TCP run to compare with.
    network: scale-out ports

efa:
  image: public.ecr.aws/hpc-cloud/nccl-tests:cuda12.8.1-efa1.43.2-ofiv1.16.3-ncclv2.27.7-1-testsv2.16.9
  program: /opt/nccl-tests/build/all_reduce_perf
  env: {FI_PROVIDER: efa, FI_EFA_USE_DEVICE_RDMA: "1"}

env: {NCCL_SOCKET_IFNAME: eth0, OMPI_ALLOW_RUN_AS_ROOT: "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"}
tcp_env: {NCCL_NET: Socket, NCCL_IB_DISABLE: "1", NCCL_MNNVL_ENABLE: "0"}

# All-reduce bus bandwidth in GB/s at the largest size, for baseboards. Within a node: Azure's health checks.
# Across nodes, over RDMA, by the start of the Node's provider id: NVIDIA's AI Cluster Runtime.
floors:
  - {model: a100, devices: 8, node: 228}
  - {model: h100, devices: 8, node: 460, across: {aws: 300, gce: 250, azure: 100}}
  - {model: h200, devices: 8, node: 431}
  - {model: gb200, devices: 4, across: {aws: 40}, nvlink_domain: 500}
