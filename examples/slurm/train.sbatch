#!/bin/bash
# Trains on several nodes, and goes on by itself after a time limit or a preemption.
# It has not been run on a cluster. docs/training.md explains it.
#
#   sbatch examples/slurm/train.sbatch CONFIG RUN_FOLDER [FLAGS OF tell train]
#
#SBATCH --job-name=tell
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=12:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -eu

config=${1:?Give a config}
folder=${2:?Give a run folder}
shift 2
: "${TELL_CACHE:?Set TELL_CACHE to a folder that every node shares}"

# Slurm sends USR1 five minutes before the limit. SIGTERM then has tell save a checkpoint and stop.
is_out_of_time=false
trap 'is_out_of_time=true; scancel --signal=TERM "$SLURM_JOB_ID" || true' USR1
# At a preemption or a scancel, Slurm sends SIGTERM to all, and decides for itself whether to requeue.
trap : TERM

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=240 # torchrun would allow the checkpoint only 30 seconds

# -r starts a run that is not there yet, so every start has the same command.
# Since Slurm 22.05, srun may not inherit --cpus-per-task, and would give each node one core.
srun --kill-on-bad-exit --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" torchrun \
    --nnodes "$SLURM_JOB_NUM_NODES" --nproc-per-node gpu \
    --rdzv-backend c10d --rdzv-id "$SLURM_JOB_ID" \
    --rdzv-endpoint "$first_node:$((20000 + SLURM_JOB_ID % 10000))" \
    -m tell train "$config" -s "$folder" -r "$@" &
step=$!

# A signal ends `wait` early, while the checkpoint is still being written.
while kill -0 "$step" 2>/dev/null; do wait "$step" || true; done
status=0
wait "$step" || status=$?

if $is_out_of_time && [ "$status" != 0 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
