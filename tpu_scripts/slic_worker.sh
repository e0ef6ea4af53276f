#!/usr/bin/env bash
# The workers' side of the other scripts. setup.sh copies it to each worker's home folder.
#
# gcloud repeats a command whose connection broke, so every action is safe to repeat. A run holds
# run.lock for as long as it lives, which unlike a pid cannot outlast a crash or a restart.
set -euo pipefail

PYTHON_VERSION=3.14
base=$HOME/slic_tpu

usage() {
  cat <<'END'
Usage: slic_worker.sh [--dry-run] ACTION

Runs on a TPU worker, called by the other scripts. It keeps its files in ~/slic_tpu.

  install                 unpack ~/slic_checkout.tar.gz and install it
  launch ID ARGUMENT...   start `slic run --distributed ARGUMENT...`, detached
  status                  print none, running, lost or the exit status, and the launch's ID
  logs LINES true|false   print the end of the log, and follow it or not
  stop                    send SIGTERM to the run

Example:
  bash slic_worker.sh logs 100 false
END
}

die() {
  echo "$HOSTNAME: $*" >&2
  exit 1
}

is_running() {
  [ -e "$base/run.lock" ] && ! flock --shared --nonblock "$base/run.lock" true
}

launch_id() {
  cat "$base/launch_id" 2>/dev/null || echo none
}

run_state() {
  if is_running; then
    echo running
  elif [ -s "$base/exit_status" ]; then
    cat "$base/exit_status"
  elif [ -e "$base/launch_id" ]; then
    echo lost
  else
    echo none
  fi
}

# Replaces the files of the last snapshot, and keeps what runs have written among them.
unpack() {
  rm -rf incoming
  mkdir -p incoming checkout
  tar -xzf "$HOME/slic_checkout.tar.gz" -C incoming
  [ ! -e copied_files ] || (cd checkout && xargs -0 rm -f --) <copied_files
  (cd incoming && find . ! -type d -print0) >copied_files
  cp -a incoming/. checkout
  rm -rf incoming
}

install_checkout() {
  mkdir -p "$base"
  cd "$base"
  exec 8>install.lock
  flock 8
  ! is_running || die "a run is going; its code stays as it is"
  rm -f installed
  unpack
  # The image's Python may be too old. uv fetches one, without root and without waiting for apt.
  [ -x uv/bin/uv ] || python3 -m pip install --quiet --upgrade --target uv uv
  [ -x venv/bin/python ] || uv/bin/uv venv --quiet --clear --python "$PYTHON_VERSION" venv
  cd checkout
  "$base/uv/bin/uv" pip install --quiet --python "$base/venv/bin/python" \
    --constraint requirements/constraints.txt --editable '.[tpu]'
  touch "$base/installed"
  echo "$HOSTNAME: installed"
}

launch() {
  local id=$1
  shift
  [ -e "$base/installed" ] || die "slic is not installed; run setup.sh"
  if is_running; then
    [ "$(launch_id)" = "$id" ] || die "a run is going already"
    return
  fi
  exec 9>"$base/run.lock"
  flock --wait 5 9 || die "a run is going already"
  rm -f "$base/exit_status" "$base/pid"
  echo "$id" >"$base/launch_id"
  echo "== launched at $(date -u +%FT%TZ)" >>"$base/run.log"
  # ssh returns only when nothing holds its three streams. The lock is inherited.
  setsid --fork bash "$0" supervise "$@" </dev/null >>"$base/run.log" 2>&1
  echo "$HOSTNAME: launched"
}

supervise() {
  local status=0
  # A shutdown signals every process. This one stays, to record how slic ended.
  trap : TERM
  (
    echo "$BASHPID" >"$base/pid"
    cd "$base/checkout" &&
      PYTHONUNBUFFERED=1 exec "$base/venv/bin/slic" run --distributed "$@"
  ) || status=$?
  echo "$status" >"$base/exit_status"
  echo "== exit status $status"
}

logs() {
  local options=("--lines=$1")
  [ -e "$base/run.log" ] || die "nothing has been launched"
  if [ "$2" = true ]; then
    flock --shared "$base/run.lock" true >/dev/null 2>&1 &  # Ends when the run does.
    options+=(--follow "--pid=$!" --sleep-interval=0.2)
  fi
  {
    tail "${options[@]}" "$base/run.log"
    case $(run_state) in
      running) echo "== still running" ;;
      lost) echo "== ended with no exit status: the worker restarted, or the run was killed" ;;
    esac
  } | sed -u "s/^/[$HOSTNAME] /"
}

stop() {
  if is_running; then
    # It may have ended just now, on the signal that another worker got.
    kill -TERM "$(cat "$base/pid")" || ! is_running || die "could not signal the run; try again"
    echo "$HOSTNAME: stopping"
  else
    echo "$HOSTNAME: no run is going"
  fi
}

main() {
  case ${1:-}:$# in
    -h:* | --help:*) usage ;;
    --dry-run:*) echo "# slic_worker.sh runs no gcloud commands." ;;
    install:1) install_checkout ;;
    launch:[12]) die "launch needs an ID and slic's arguments" ;;
    launch:*) launch "${@:2}" ;;
    supervise:*) supervise "${@:2}" ;;
    logs:3) logs "$2" "$3" ;;
    stop:1) stop ;;
    status:1) echo "slic-status $(run_state) $(launch_id)" ;;
    *) echo "slic_worker.sh: give an action and its arguments (see --help)" >&2; exit 2 ;;
  esac
}

# On one line, so that bash reads no further in a file that a later setup.sh has overwritten.
main "$@"; exit
