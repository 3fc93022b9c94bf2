# shellcheck shell=bash
# Runs the benchmarks of tests/bench, with only the servers that the chosen cases need.
: "${repo:?}" "${parts:?}" "${access_key:?}" "${secret_key:?}"

run_benchmarks() {
  local needs status=0
  binaries=${SVC_BENCH_BINARIES:-}
  [[ -n $binaries ]] || build release
  local bench=("$binaries/svc-bench" --binaries "$binaries")
  if [[ " $* " == *" --help "* || " $* " == *" -h "* ]]; then exec "${bench[@]}" --help; fi
  needs=$("${bench[@]}" --stage needs "$@")

  forget_settings SVC_GRAPH_RU_PER_MINUTE
  [[ $needs != *minio* ]] || install_minio
  [[ $needs != *rclone* ]] || install_rclone
  [[ $needs != *stack* ]] || install_tools
  state=$repo/.local-stack/bench-$$
  begin
  trap end_benchmarks EXIT
  # An interrupted benchmark would leave gigabytes behind, so its scratch space is this script's to remove.
  mkdir "$state/scratch"
  [[ ! -w /dev/shm ]] || SVC_BENCH_MEMORY_DIR=$(mktemp -d /dev/shm/svc-bench.XXXXXX)
  export SVC_BENCH_MEMORY_DIR SVC_BENCH_ACCESS_KEY=$access_key SVC_BENCH_SECRET_KEY=$secret_key

  [[ $needs != *minio* ]] || minio_port=$(python3 "$parts/ports.py" 1) start_minio
  TMPDIR=$state/scratch "${bench[@]}" --stage alone "$@" || status=$?
  stop_all
  if [[ $needs == *stack* ]]; then
    graph_latency_ms=30 start_stack "svc-bench-$$"
    bench_on_stack "${bench[@]}" --stage on-stack "$@" || status=$?
  fi
  return "$status"
}

bench_on_stack() {
  local runner
  read -r runner _ <"$state/functions.pid"
  TMPDIR=$state/scratch SVC_BENCH_RUNNER_PID=$runner "$@" && return
  show_log functions
  return 1
}

end_benchmarks() {
  down
  [[ -z ${SVC_BENCH_MEMORY_DIR:-} ]] || rm -rf "$SVC_BENCH_MEMORY_DIR"
}
