#!/usr/bin/env bash
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=tpu_operations.sh
. "$(dirname -- "$0")/tpu_operations.sh"

usage() {
  show_help 'NAME [OPTION...] -- SLIC_ARGUMENT...' \
    "Starts 'slic run --distributed SLIC_ARGUMENT...' on every worker, in its copy of the checkout,
and returns. Quote the arguments as you would for slic. It refuses while a run is going." '' \
    '-- --gin_file=smoke.gin --gin.MODEL_DIR=gs://my-bucket/smoke'
}

parse_arguments '--' "$@"
require_idle_workers
launch_run
