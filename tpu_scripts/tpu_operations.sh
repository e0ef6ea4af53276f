# shellcheck shell=bash
# Sourced: everything that the scripts ask of gcloud and of the workers.
# relaunch.sh calls these as conditions, where `set -e` is off, so each passes on its own failures.

scripts=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source-path=SCRIPTDIR source=command_line.sh
. "$scripts/command_line.sh"

# tpu_vm VERB ARGUMENT...
tpu_vm() {
  run gcloud compute tpus tpu-vm "$@" "--zone=$zone" "--project=$project" --quiet
}

create_tpu() {
  tpu_vm create "$name" "--accelerator-type=$accelerator_type" "--version=$runtime_version" \
    ${create_flags[@]+"${create_flags[@]}"}
}

delete_tpu() {
  tpu_vm delete "$name"
}

list_tpus() {
  tpu_vm list '--format=value(name.basename(),state)'
}

# Prints the TPU's state, or ABSENT; fails if gcloud does. `describe` would fail alike for a TPU
# that is absent and for a network that is down.
tpu_state() {
  local listing
  listing=$(list_tpus) || return
  awk -v name="$name" 'BEGIN { state = "ABSENT" } $1 == name { state = $2 } END { print state }' \
    <<<"$listing"
}

# Without the two time limits, ssh can wait for hours on a worker that has been pre-empted.
ssh_workers() {
  tpu_vm ssh "$name" "--worker=$worker" --ssh-flag=-oConnectTimeout=30 \
    --ssh-flag=-oServerAliveInterval=30 "--command=$1" </dev/null
}

# on_workers ACTION ARGUMENT...: see slic_worker.sh.
on_workers() {
  ssh_workers "$(quote bash slic_worker.sh "$@")"
}

ask_workers() {
  ssh_workers 'if [ -f slic_worker.sh ]; then bash slic_worker.sh status; else echo slic-status none none; fi'
}

# Prints "STATE LAUNCH_ID" for each worker. Fails unless all of them answer.
worker_states() {
  local answer
  if answer=$(ask_workers 2>&1) && [[ $answer == *"slic-status "* ]]; then
    sed -n 's/.*slic-status //p' <<<"$answer"
  else
    tail -n 5 <<<"$answer" >&2
    return 1
  fi
}

# Stops before anything is changed on any worker, if one of them is busy.
require_idle_workers() {
  local states
  if $dry_run; then return; fi
  states=$(worker_states) || die "could not reach every worker of $name"
  [[ $states != *running* ]] || die "a run is going on $name; wait for it, or use stop.sh"
}

# Sets $archive to a snapshot of the checkout, which lasts until the script ends.
pack_checkout() {
  local folder=${TMPDIR:-/tmp}
  if ! $dry_run; then
    scratch=$(mktemp -d "$folder/slic.XXXXXX") || return
    trap 'rm -rf "$scratch"' EXIT
    folder=$scratch
  fi
  archive=$folder/slic_checkout.tar.gz
  # git lists tracked files that have been deleted, too. COPYFILE_DISABLE is for macOS's tar.
  # shellcheck disable=SC2016
  run bash -o pipefail -c 'exec >"$2" && cd "$1" &&
  git ls-files -z --cached --others --exclude-standard |
  while IFS= read -r -d "" f; do if [ -e "$f" ]; then printf "./%s\0" "$f"; fi; done |
  COPYFILE_DISABLE=1 tar --no-xattrs --null -czf - -T -' pack "${scripts%/*}" "$archive" ||
    die "could not pack ${scripts%/*}, which must be a git checkout"
}

set_up_workers() {
  tpu_vm scp "$archive" "$scripts/slic_worker.sh" "$name:" --worker=all \
    --scp-flag=-oConnectTimeout=30 --scp-flag=-oServerAliveInterval=30 </dev/null &&
    on_workers install
}

# A launch's id starts with this, so that relaunch.sh knows a run of its own command.
command_id() {
  quote "${slic_arguments[@]}" | cksum | awk '{ print $1 }'
}

launch_run() {
  on_workers launch "$(command_id)-$$-$RANDOM" "${slic_arguments[@]}"
}
