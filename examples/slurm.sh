#!/usr/bin/env bash
# Runs a grid on SLURM: the features, then one array task for each training, then the rest.
#   bash examples/slurm.sh grid.toml runs --partition=gpu --gres=gpu:1 --time=2:00:00
# Submit it again after a timeout or a change, and only what is left runs.
set -eo pipefail
export CONFIG=${1:?the config} OUT=${2:?the output folder}
shift 2

grid='mmtkit study grid --config "$CONFIG" -o "$OUT"'
open=$(eval "$grid --list" | awk -F '\t' '$2 != "done" && $2 != "stale" { print $1 }')
TRAININGS=$(grep '^train/' <<<"$open" || true)
EXTRACTIONS=$(grep -E '^(more-)?features' <<<"$open" || true)
export TRAININGS EXTRACTIONS

after=()
if [[ -n $EXTRACTIONS ]]; then
    job=$(sbatch --parsable "$@" --wrap "for step in \$EXTRACTIONS; do $grid --only \$step; done")
    after=("--dependency=afterany:${job%%;*}")
fi
if [[ -n $TRAININGS ]]; then
    step='"$(echo "$TRAININGS" | sed -n "${SLURM_ARRAY_TASK_ID}p")"'
    job=$(sbatch --parsable "$@" "${after[@]}" --array="1-$(grep -c . <<<"$TRAININGS")" \
        --wrap "$grid --only $step")
    after=("--dependency=afterany:${job%%;*}")
fi
sbatch "$@" "${after[@]}" --wrap "$grid"
