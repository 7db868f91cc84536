#!/usr/bin/env bash
# A job that goes back into the queue when its ranks stop to free their memory.
# Usage: sbatch --nodes=2 --mem=64G requeue.sbatch python train.py [ARGUMENT...]
#SBATCH --requeue
#SBATCH --open-mode=append

# With --restart 0, oomcast exits with 75 when the ranks have, whatever a launcher makes of that.
srun oomcast run --restart 0 -- "$@"
status=$?
if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < 20)); then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
