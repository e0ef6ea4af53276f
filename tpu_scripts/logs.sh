#!/usr/bin/env bash
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=tpu_operations.sh
. "$(dirname -- "$0")/tpu_operations.sh"

usage() {
  show_help 'NAME [OPTION...]' \
    "Follows the workers' logs until the run ends. Ctrl-C leaves the run going." \
    '  --worker=N               one worker; by default all, since any may be the one that reports
  --lines=N                how many earlier lines to show; by default 20
  --no-follow              show them and return' '--lines=100'
}

parse_arguments '--worker= --lines= --no-follow' "$@"
on_workers logs "$lines" "$follow"
