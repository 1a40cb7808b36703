#!/usr/bin/env bash
# Run by `make demo`, inside `creel up`: trains a model on the cluster and shows what it used.
set -euo pipefail
log=$(mktemp)
trap 'rm -f "$log"' EXIT

creel nodes
echo
echo "Training a logistic regression with spark-submit --master yarn ..."
spark-submit --master yarn --name logistic-regression --num-executors 2 --executor-memory 1g \
  "$(dirname "$0")/logistic_regression.py" 2>"$log" || { cat "$log" >&2; exit 1; }
echo
creel wait 1 >/dev/null
creel job 1
