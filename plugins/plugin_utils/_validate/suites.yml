---
# What runs in the pods, and on hosts. A script gets PROGRAM, GPUS, NODES, INDEX, PORT, LARGEST and FORWARD from its
# environment. Pods find each other by JOB and SUBDOMAIN, and hosts by PEERS.
scripts:
  nccl: |
    sizes=(-b 1M -e "$LARGEST" -f 4)
    if [ "$NODES" = 1 ]; then exec "$PROGRAM" "${sizes[@]}" -g "$GPUS"; fi
    # The run's one key identifies both ends of each connection.
    keys=${KEYS:-/ssh} peers=($PEERS)
    sshd=(/usr/sbin/sshd -p "$PORT" -h "$keys/key" -o "AuthorizedKeysFile=$keys/key.pub" -o StrictModes=no -o PidFile=none
          -o PermitRootLogin=prohibit-password -o PasswordAuthentication=no -o ChallengeResponseAuthentication=no)
    if [ -n "$PEERS" ]; then sshd+=(-o "ListenAddress=${peers[INDEX]}"); fi
    # On a host, nothing of the site's own sshd applies. Without PAM it would refuse a root whose password is locked.
    if [ -n "$ON_HOST" ]; then sshd+=(-f /dev/null -o UsePAM=yes); else mkdir -p /run/sshd; fi
    if [ "$INDEX" != 0 ]; then exec "${sshd[@]}" -D -e; fi
    "${sshd[@]}"
    options="-F /dev/null -p $PORT -i $keys/key -o UserKnownHostsFile=$keys/known_hosts"
    options+=" -o StrictHostKeyChecking=yes -o BatchMode=yes"
    hosts=
    for ((peer = 0; peer < NODES; peer++)); do
      until address=${peers[peer]:-$(getent hosts "$JOB-$peer.$SUBDOMAIN")} && ssh $options "${address%% *}" true; do
        sleep 2
      done 2>/dev/null
      hosts+="${hosts:+,}${address%% *}:$GPUS"
    done
    if [ -z "$INTERFACES" ]; then read -r INTERFACES _ < <(grep -m 1 -E '^\S+\s00000000\s' /proc/net/route); fi
    forward=()
    for name in PATH ${LD_LIBRARY_PATH:+LD_LIBRARY_PATH} $FORWARD; do forward+=(-x "$name"); done
    exec "$(command -v mpirun)" -np $((NODES * GPUS)) -H "$hosts" -bind-to none \
      --mca plm_rsh_args "$options" --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include "$INTERFACES" \
      --mca oob_tcp_if_include "$INTERFACES" "${forward[@]}" "$PROGRAM" "${sizes[@]}" -g 1
  hccl: |
    [ -f "$PROGRAM" ] || git clone --depth 1 https://github.com/HabanaAI/hccl_demo "${PROGRAM%/*}"
    cd "${PROGRAM%/*}"
    address=127.0.0.1
    if [ "$NODES" != 1 ]; then until address=${PEERS:-$(getent hosts "$JOB-0.$SUBDOMAIN")}; do sleep 2; done; fi
    HCCL_COMM_ID="${address%% *}:$PORT" exec python3 "$PROGRAM" --nranks $((NODES * GPUS)) --ranks_per_node "$GPUS" \
      --node_id "$INDEX" --size 32m --test all_reduce --loop 1000
  # Each NIC against itself. NICS has DEVICE:PORT:GPU for each, or else those that the pod was given count.
  perftest: |
    command -v ib_write_bw >/dev/null || { echo "ib_write_bw is not installed"; exit 127; }
    for file in /dev/infiniband/uverbs*; do
      if [ -z "$PEERS" ] && [ -e "$file" ]; then NICS+=" $(cat "/sys/class/infiniband_verbs/${file##*/}/ibdev"):1:"; fi
    done
    help=$(ib_write_bw --help 2>&1) || true
    export CUDA_DEVICE_ORDER=PCI_BUS_ID
    for nic in $NICS; do
      device=${nic%%:*} gpu=${nic##*:} port=${nic#*:} && port=${port%:*}
      folder=/sys/class/infiniband/$device
      grep -q ACTIVE "$folder/ports/$port/state" || continue
      read -r rate _ < "$folder/ports/$port/rate"
      near=(taskset -c "$(cat "$folder/device/local_cpulist" 2>/dev/null || true)")
      "${near[@]}" true 2>/dev/null || near=()
      # The GPU's memory proves GPUDirect too, where perftest was built for it and one of the two ways works.
      ways=("")
      if [[ -n $gpu && $help == *--use_cuda=* ]]; then ways=("--use_cuda=$gpu" "--use_cuda=$gpu --use_cuda_dmabuf" ""); fi
      for way in "${ways[@]}"; do
        test=(timeout 60 "${near[@]}" ib_write_bw -d "$device" -i "$port" -p $((PORT + 2)) -s 8388608 -q 2 -D 5 -F
              --report_gbits $way)
        "${test[@]}" >/dev/null 2>&1 &
        passed=
        while sleep 0.3; do
          if said=$("${test[@]}" 127.0.0.1 2>&1); then passed=1; break; fi
          [[ $said == *"Couldn't connect"* ]] && kill -0 $! 2>/dev/null || break
        done
        kill $! 2>/dev/null || true
        wait
        [ -z "$passed" ] || break
      done
      echo "## $device:$port $rate $([ -n "$way" ] && echo GPU || echo host)"
      echo "$said" | tail -n 4 | tr -s '\t -'
    done
  # A termination message holds 4,096 bytes, and the report of eight GPUs has several times that.
  dcgm: |
    nv-hostengine >/dev/null 2>&1 || true
    status=0
    report=$(dcgmi diag -r "$LEVEL" -j ${PARAMETERS:+-p "$PARAMETERS"} 2>&1) || status=$?
    echo "report $(echo "$report" | tr -d '\t\n' | gzip -9 | base64 -w 0)"
    echo "exit $status"

vendors:
  nvidia:
    smoke_image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04
    smoke: for ((gpu = 0; gpu < GPUS; gpu++)); do CUDA_VISIBLE_DEVICES=$gpu /cuda-samples/vectorAdd; done
    passed: Test PASSED
    image: ghcr.io/coreweave/nccl-tests:12.9.1-devel-ubuntu22.04-nccl2.30.4-1-2eedd7c
    program: /opt/nccl_tests/build/all_reduce_perf
    script: nccl
    # That image has code from compute capability 8.0 on.
    lacks: [p100, p40, p4, v100, t4]
    diag_image: nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04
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
  lacks: []
  # FI_EFA_USE_DEVICE_RDMA stays unset: libfabric decides that, and aborts if it is forced on g5 or p3dn.
  env: {FI_PROVIDER: efa}

# With a host's own all_reduce_perf.
on_host:
  smoke: '"$PROGRAM" -b 1M -e 1M -g "$GPUS"'
  passed: "Out of bounds values : 0 OK"

env: {OMPI_ALLOW_RUN_AS_ROOT: "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1"}
tcp_env: {NCCL_NET: Socket, NCCL_IB_DISABLE: "1", NCCL_MNNVL_ENABLE: "0"}

# All-reduce bus bandwidth in GB/s at the largest size, for baseboards. Within a node: Azure's health checks.
# Across nodes, over RDMA, by the start of the Node's provider id: NVIDIA's AI Cluster Runtime.
floors:
  - {model: a100, devices: 8, node: 228}
  - {model: h100, devices: 8, node: 460, across: {aws: 300, gce: 250, azure: 100}}
  - {model: h200, devices: 8, node: 431}
  - {model: gb200, devices: 4, across: {aws: 40}, nvlink_domain: 500}
