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
  [[ $needs != *restic* ]] || install_restic
  [[ $needs != *writers* ]] || install_writers
  [[ $needs != *stack* ]] || install_tools
  state=$repo/.local-stack/bench-$$
  begin
  trap end_benchmarks EXIT
  # An interrupted benchmark would leave gigabytes behind, so its scratch space is this script's to remove.
  mkdir "$state/scratch"
  SVC_BENCH_MEMORY_DIR=$state/scratch
  [[ ! -w /dev/shm ]] || SVC_BENCH_MEMORY_DIR=$(mktemp -d /dev/shm/svc-bench.XXXXXX)
  export SVC_BENCH_MEMORY_DIR SVC_BENCH_ACCESS_KEY=$access_key SVC_BENCH_SECRET_KEY=$secret_key

  [[ $needs != *minio-on-disk* ]] || start_own_minio "$state/minio/data"
  TMPDIR=$state/scratch "${bench[@]}" --stage alone "$@" || status=$?
  stop_all
  if [[ $needs == *minio-in-memory* ]]; then
    start_own_minio "$SVC_BENCH_MEMORY_DIR/minio"
    TMPDIR=$state/scratch "${bench[@]}" --stage in-memory "$@" || status=$?
  fi
  if [[ $needs == *stack* ]]; then
    SVC_STACK_PARAMETERS="AllowErase=true AllowRestoreToOthers=true" start_stack "svc-bench-$$"
    bench_on_stack "${bench[@]}" --stage on-stack "$@" || status=$?
  fi
  return "$status"
}

# start_own_minio DIRECTORY
start_own_minio() { minio_port=$(python3 "$parts/ports.py" 1) minio_data=$1 start_minio; }

bench_on_stack() {
  TMPDIR=$state/scratch SVC_BENCH_STATE=$state "$@" && return
  show_log functions
  return 1
}

end_benchmarks() {
  down
  [[ -z ${SVC_BENCH_MEMORY_DIR:-} ]] || rm -rf "$SVC_BENCH_MEMORY_DIR"
}
