# The drain hook for Slurm, and a pattern for others. It runs as root on the host.
#   drain SECONDS   stop new work and wait for running jobs; exit with 75 if some outlast SECONDS
#   resume          undo our own drain, and nobody else's
set -eu

node=$(scontrol show aliases "$(hostname -s)" | cut -d ' ' -f 1)
node=${node:-$(hostname -s)}
mark="accel.fleet maintenance"
reason=$(sinfo --noheader --Node --nodes="$node" --format=%E)
reason=$(echo "$reason" | head -n 1)

case $1 in
drain)
    if [ "$reason" = none ]; then
        scontrol update NodeName="$node" State=DRAIN Reason="$mark"
    fi
    deadline=$(($(date +%s) + $2))
    while :; do
        jobs=$(squeue --all --noheader --nodelist="$node" --format=%i)
        [ -n "$jobs" ] || break
        if [ "$(date +%s)" -ge "$deadline" ]; then
            echo "Slurm jobs are still running: $(echo "$jobs" | xargs)" >&2
            exit 75
        fi
        sleep 10
    done
    ;;
resume)
    # Slurm may append to the reason while the node is away.
    case $reason in
    "$mark"*) scontrol update NodeName="$node" State=RESUME ;;
    esac
    ;;
esac
