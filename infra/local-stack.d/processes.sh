# shellcheck shell=bash
# Starts and stops the stack's processes. Each leads a process group, and has NAME.pid and NAME.log in $state.
: "${state:?}"

# Prints when a living process started. With its id that names it for good; an id alone is used again.
birth_of() {
  local status
  if [[ -d /proc/self ]]; then
    status=$(cat "/proc/$1/stat" 2>/dev/null) || return 1
    awk '$1 != "Z" { print $20 }' <<<"${status##*) }"
  else
    LC_ALL=C TZ=UTC ps -o lstart= -p "$1" | tr -d ' '
  fi
}

# start NAME COMMAND...
start() {
  local name=$1
  set -m
  nohup "${@:2}" </dev/null >"$state/$name.log" 2>&1 &
  set +m
  disown $!
  echo "$! $(birth_of $!)" >"$state/$name.pid"
}

is_running() {
  local pid birth
  read -r pid birth 2>/dev/null <"$state/$1.pid" && [[ -n $birth && $(birth_of "$pid") == "$birth" ]]
}

started_names() {
  local file
  for file in "$state"/*.pid; do
    [[ ! -e $file ]] || basename "$file" .pid
  done
}

all_running() {
  local name
  [[ -e $state/env ]] || return 1
  for name in $(started_names); do
    is_running "$name" || return 1
  done
}

signal_all() {
  local name pid
  for name in $(started_names); do
    if is_running "$name"; then
      read -r pid _ <"$state/$name.pid"
      kill "-$1" -- "-$pid" 2>/dev/null || true
    fi
  done
}

# Nothing here holds data worth waiting for.
stop_all() {
  local name deadline=$((SECONDS + 3))
  signal_all TERM
  for name in $(started_names); do
    while is_running "$name" && ((SECONDS < deadline)); do sleep 0.1; done
  done
  signal_all KILL
  rm -f "$state"/*.pid "$state/env"
}

show_log() {
  [[ -s $state/$1.log ]] || return 0
  say "--- the end of $state/$1.log"
  tail -n 40 "$state/$1.log" >&2
}

# wait_for NAME CHECK...
wait_for() {
  local name=$1 deadline=$((SECONDS + 180))
  until "${@:2}"; do
    if ! is_running "$name" || ((SECONDS > deadline)); then
      show_log "$name"
      die "$name did not start"
    fi
    sleep 0.2
  done
}

listens() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

answers() { curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "$1"; }
