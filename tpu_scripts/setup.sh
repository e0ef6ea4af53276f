#!/usr/bin/env bash
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=tpu_operations.sh
. "$(dirname -- "$0")/tpu_operations.sh"

usage() {
  show_help 'NAME [OPTION...]' \
    'Copies this checkout, without what git ignores, to every worker and installs it there.
Run it again after changing a file. It refuses while a run is going.' '' ''
}

parse_arguments '' "$@"
pack_checkout
require_idle_workers
set_up_workers
