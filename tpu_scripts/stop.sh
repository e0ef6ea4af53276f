#!/usr/bin/env bash
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=tpu_operations.sh
. "$(dirname -- "$0")/tpu_operations.sh"

usage() {
  show_help 'NAME [OPTION...]' \
    'Sends SIGTERM to the run, which saves and exits with status 143. The TPU stays, and is billed.
End relaunch.sh first, or it resumes the run.' '' ''
}

parse_arguments '' "$@"
on_workers stop
