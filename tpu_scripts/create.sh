#!/usr/bin/env bash
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=tpu_operations.sh
. "$(dirname -- "$0")/tpu_operations.sh"

usage() {
  show_help 'NAME --type=TYPE [OPTION...]' \
    'Creates a TPU VM or a pod slice, and waits until it is ready. It is billed until deleted.' \
    "$CREATE_HELP" '--type=v5p-8 --spot'
}

parse_arguments "$CREATE_OPTIONS" "$@"
create_tpu
