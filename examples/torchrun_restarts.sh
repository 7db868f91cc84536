#!/usr/bin/env bash
# Run this on each node. When the ranks stop to free their memory, torchrun starts them again.
# Usage: NODES=2 RANKS=8 HEAD=first-node:29400 torchrun_restarts.sh train.py [ARGUMENT...]
set -euo pipefail

# Otherwise new ranks can read the old ranks' addresses from torchrun's store, and hang.
export TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1
exec oomcast run -- torchrun --nnodes="$NODES" --nproc-per-node="$RANKS" --max-restarts=20 \
  --rdzv-backend=c10d --rdzv-endpoint="$HEAD" "$@"
