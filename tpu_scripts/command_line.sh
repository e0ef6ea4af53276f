# shellcheck shell=bash
# Sourced: reads and checks a script's arguments, and runs or prints its commands.
# Everything but slic_worker.sh keeps to bash 3.2, which is what macOS has.
# shellcheck disable=SC2034  # The scripts that source this file use the variables.

name=
zone=${CLOUDSDK_COMPUTE_ZONE:-}
project=${CLOUDSDK_CORE_PROJECT:-}
dry_run=false
accelerator_type=
runtime_version=
create_flags=()
worker=all
lines=20
follow=true
poll_seconds=60
patience=360
slic_arguments=()

CREATE_OPTIONS='--type= --version= --spot --service-account= --create-flag='
CREATE_HELP='  --type=TYPE              the accelerator type, such as v5p-8 or v6e-16; required
  --version=VERSION        the runtime version; by default the one for JAX on this type
  --spot                   cheaper, and can be pre-empted at any time
  --service-account=EMAIL  whom the workers act as; by default the Compute Engine account
  --create-flag=FLAG       goes to gcloud as it is: --create-flag=--network=lab; repeatable'

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
  say "$@"
  exit 1
}

refuse() {
  say "$* (see --help)"
  exit 2
}

# show_help SYNOPSIS DESCRIPTION OPTIONS EXAMPLE
show_help() {
  printf 'Usage: %s %s\n\n%s\n\nOptions:\n' "${0##*/}" "$1" "$2"
  [ -z "$3" ] || printf '%s\n' "$3"
  printf '%s\n' \
    '  --zone=ZONE              required, unless CLOUDSDK_COMPUTE_ZONE is set' \
    '  --project=PROJECT        required, unless CLOUDSDK_CORE_PROJECT is set' \
    '  --dry-run                print the commands and run nothing' \
    '  --help                   show this' \
    '' 'Example:' "  tpu_scripts/${0##*/} my-tpu --zone=us-east5-a --project=my-project${4:+ $4}"
}

# parse_arguments OPTIONS ARGUMENT...
# OPTIONS lists the script's own. One that takes a value ends in "=", and "--" stands for slic's
# arguments. The script defines `usage`.
parse_arguments() {
  local options=" --zone= --project= --dry-run $1 " option value
  shift
  while [ $# -gt 0 ]; do
    option=${1%%=*} value=
    case $1 in
      -h | --help) usage; exit 0 ;;
      -*) ;;
      *)
        [ -z "$name" ] || refuse "unexpected argument '$1'"
        name=$1
        shift
        continue
        ;;
    esac
    if [[ $options == *" $option= "* ]]; then
      if [ "$option" != "$1" ]; then
        value=${1#*=}
      elif [[ $# -gt 1 && $2 != -* ]]; then
        value=$2
        shift
      fi
      [ -n "$value" ] || refuse "$option needs a value"
    elif [[ $options != *" $option "* ]]; then
      [[ $options != *" -- "* ]] || refuse "unknown option $option; slic's arguments go after --"
      refuse "unknown option $option"
    elif [ "$option" != "$1" ]; then
      refuse "$option takes no value"
    fi
    shift
    case $option in
      --zone) zone=$value ;;
      --project) project=$value ;;
      --dry-run) dry_run=true ;;
      --type) accelerator_type=$value ;;
      --version) runtime_version=$value ;;
      --spot) create_flags+=(--spot) ;;
      --service-account) create_flags+=("--service-account=$value") ;;
      --create-flag) create_flags+=("$value") ;;
      --worker) expect "$option" "$value" 'all|[0-9]+' 'a number or all'; worker=$value ;;
      --lines) expect_number "$option" "$value"; lines=$value ;;
      --no-follow) follow=false ;;
      --poll-seconds) expect_number "$option" "$value"; poll_seconds=$value ;;
      --patience) expect_number "$option" "$value"; patience=$value ;;
      --) [ $# -eq 0 ] || slic_arguments=("$@"); break ;;
    esac
  done

  [ -n "$name" ] || refuse "give the TPU's name"
  [ -n "$zone" ] || refuse "give --zone, or set CLOUDSDK_COMPUTE_ZONE"
  [ -n "$project" ] || refuse "give --project, or set CLOUDSDK_CORE_PROJECT"
  expect "the name" "$name" '[a-z]([a-z0-9-]*[a-z0-9])?' 'lower-case letters, digits and hyphens'
  expect "the zone" "$zone" '[a-z]+-[a-z0-9]+-[a-z0-9]+' 'like us-east5-a'
  [[ $options != *" --type= "* ]] || choose_runtime_version
  if [[ $options == *" -- "* && ${#slic_arguments[@]} -eq 0 ]]; then
    refuse "give slic's arguments after --"
  fi
  $dry_run || command -v gcloud >/dev/null || die "gcloud is not on PATH"
}

# expect WHAT VALUE PATTERN DESCRIPTION
expect() {
  local LC_ALL=C pattern="^($3)\$"
  [[ $2 =~ $pattern ]] || refuse "$1 must be $4, not '$2'"
}

expect_number() {
  expect "$1" "$2" '[0-9]{1,9}' 'a whole number'
}

choose_runtime_version() {
  [ -n "$accelerator_type" ] || refuse "give --type, such as --type=v5p-8"
  expect --type "$accelerator_type" '[a-z0-9]+-[0-9]+' 'like v5p-8'
  [ -z "$runtime_version" ] || return 0
  case $accelerator_type in
    v6e-*) runtime_version=v2-alpha-tpuv6e ;;
    v5p-*) runtime_version=v2-alpha-tpuv5 ;;
    v5litepod-*) runtime_version=v2-alpha-tpuv5-lite ;;
    v[234]-*) runtime_version=tpu-ubuntu2204-base ;;
    v5e-*) refuse "gcloud's name for $accelerator_type is v5litepod-${accelerator_type#*-}" ;;
    *) refuse "no runtime version is known for $accelerator_type; give --version" ;;
  esac
}

# Prints its arguments so that any POSIX shell reads the same bytes back. `printf %q` writes
# forms that only some shells read, and `${word//...}` treats quotes differently in bash 3.2.
quote() {
  local LC_ALL=C mark="'" separator='' word
  for word in "$@"; do
    printf '%s' "$separator"
    separator=' '
    case $word in
      '' | =* | *[!A-Za-z0-9_./:=,@%+-]*)
        printf "'"
        while [[ $word == *"$mark"* ]]; do
          printf '%s' "${word%%"$mark"*}" "'\\''"
          word=${word#*"$mark"}
        done
        printf "%s'" "$word"
        ;;
      *) printf '%s' "$word" ;;
    esac
  done
}

run() {
  if $dry_run; then
    quote "$@"
    echo
  else
    "$@"
  fi
}
