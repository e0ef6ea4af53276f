#!/usr/bin/env bash
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=tpu_operations.sh
. "$(dirname -- "$0")/tpu_operations.sh"

# A run can die of a pre-emption before the TPU's state shows one, so its end is believed only
# after this many polls in a row at which the TPU is READY and every worker answers.
CONFIRMATIONS=4
# On one TPU. It bounds the bill for a set-up that cannot succeed.
MAX_STARTS=5

usage() {
  show_help 'NAME --type=TYPE [OPTION...] -- SLIC_ARGUMENT...' \
    'Sees a run through pre-emptions: creates the TPU if there is none, sets it up, launches, and
does so again whenever the TPU is lost. If the same command is running already, it watches that.
It exits with 0 when the run succeeds and with 1 when it fails, and leaves the TPU in both cases.
MODEL_DIR must be somewhere that outlives the TPU, such as gs://.' \
    "$CREATE_HELP
  --poll-seconds=N         the time between polls; by default 60
  --patience=N             give up after N polls in a row without a healthy run; by default 360" \
    '--type=v5p-8 --spot \
    -- --gin_file=tldr_small.gin --gin.MODEL_DIR=gs://my-bucket/tldr'
}

print_commands() {
  echo "# Every $poll_seconds seconds:"
  list_tpus
  echo "# Only if it is PREEMPTED or TERMINATED:"
  echo "# $(delete_tpu)"
  echo "# If it is absent:"
  create_tpu
  echo "# If it is READY:"
  ask_workers
  echo "# If the run has not started, or was interrupted:"
  set_up_workers
  launch_run
}

report() {
  [ "$*" = "$last_report" ] || say "$(date '+%F %T') $*"
  last_report=$*
}

give_up() {
  die "$*. $name was not deleted: it is billed until you run delete.sh"
}

# Reads the lines of `worker_states`, and prints what they amount to.
judge_workers() {
  awk -v ours="$(command_id)-" '
    { count[$1]++; if (!($2 in ids)) launches++; ids[$2] = 1 }
    $1 == "running" && index($2, ours) != 1 { foreign = 1 }
    END {
      if (foreign) print "foreign"
      else if (count["running"] == NR) print "running"
      else if (count["running"]) print "ending"
      else if (launches > 1 || count["none"] || count["lost"]) print "interrupted"
      else if (count["0"] == NR) print "succeeded"
      else if (count["143"] && !count["1"]) print "interrupted"
      else print "failed"
    }'
}

start_run() {
  [ "$starts" -lt "$MAX_STARTS" ] || give_up "the run did not get through in $starts starts"
  starts=$((starts + 1))
  launched=false
  report "setting up and launching"
  if set_up_workers && launch_run; then
    launched=true
  else
    report "could not set up and launch"
  fi
}

tend_run() {
  local ended_before=$1 states verdict
  if ! states=$(worker_states); then
    report "could not reach every worker; waiting"
    return
  fi
  verdict=$(judge_workers <<<"$states")
  case $launched:$verdict in
    *:foreign) die "a run with other arguments is going on $name; wait for it, or use stop.sh" ;;
    *:running) launched=true unhealthy=0; report "running" ;;
    *:ending) launched=true; report "running on only some of the workers" ;;
    false:*) start_run ;; # Any exit status here is that of an earlier run.
    true:succeeded)
      report "the run succeeded. $name is billed until you run delete.sh"
      exit 0
      ;;
    *)
      ended=$((ended_before + 1))
      if [ "$ended" -lt "$CONFIRMATIONS" ]; then
        report "the run has ended; waiting to see whether $name was pre-empted"
      elif [ "$verdict" = interrupted ]; then
        ended=0
        start_run
      else
        on_workers logs "$lines" false >&2 || true
        give_up "the run failed"
      fi
      ;;
  esac
}

poll() {
  local ended_before=$ended state
  ended=0
  if ! state=$(tpu_state); then
    report "could not get the state of $name; waiting"
    return
  fi
  case $state in
    READY) tend_run "$ended_before" ;;
    PREEMPTED | TERMINATED) # Neither can be left. Nothing else leads to a deletion.
      report "$name is $state; deleting it"
      launched=false starts=0
      delete_tpu || report "could not delete $name"
      ;;
    ABSENT)
      report "creating $name"
      if create_tpu; then
        launched=false starts=0
      else
        report "could not create $name"
      fi
      ;;
    *) report "$name is ${state:-in no known state}; waiting" ;;
  esac
}

parse_arguments "$CREATE_OPTIONS --poll-seconds= --patience= --" "$@"
# Once, so that later edits to the checkout cannot change a run that is half done.
pack_checkout
if $dry_run; then
  print_commands
  exit
fi

launched=false starts=0 ended=0 unhealthy=0 last_report=
while true; do
  unhealthy=$((unhealthy + 1))
  poll
  if [ "$unhealthy" -gt 0 ] && [ "$unhealthy" -ge "$patience" ]; then
    die "no healthy run in $unhealthy polls. If $name exists, it is billed until you run delete.sh"
  fi
  sleep "$poll_seconds"
done
