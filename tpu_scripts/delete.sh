#!/usr/bin/env bash
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=tpu_operations.sh
. "$(dirname -- "$0")/tpu_operations.sh"

usage() {
  show_help 'NAME [OPTION...]' \
    "Deletes this TPU with its workers' disks and logs, without asking. Buckets are left alone.
End relaunch.sh first, or it creates the TPU again." '' ''
}

parse_arguments '' "$@"
delete_tpu
