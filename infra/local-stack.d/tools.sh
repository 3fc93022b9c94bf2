# shellcheck shell=bash
# Installs the pinned tools into $tools. Each has a directory of its own, named after its version.
: "${tools:?}" "${parts:?}"

uv_dir=$tools/uv-0.13.15
cargo_lambda_dir=$tools/cargo-lambda-1.9.2
moto_dir=$tools/moto-5.2.7
# The last release that runs without an account.
localstack_dir=$tools/localstack-4.14.0
minio_dir=$tools/minio-2025.01.20.14.49.07
rclone_dir=$tools/rclone-1.73.3
restic_dir=$tools/restic-0.18.1
# The programs that write the benchmarks' documents. The version is a date, which pins them all.
writers_dir=$tools/writers-2026.12.24

install_uv() {
  python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
    die "python3 must be 3.10 or newer and have its venv module (Debian's package is python3-venv)"
  install_once "$uv_dir" add_uv
}

install_tools() {
  local program
  for program in cargo curl python3; do
    command -v "$program" >/dev/null || die "$program is needed, and is not on the PATH"
  done
  install_uv
  install_once "$cargo_lambda_dir" add_cargo_lambda
  install_once "$moto_dir" add_moto
  [[ -n ${SVC_LOCALSTACK_URL:-} ]] || install_once "$localstack_dir" add_localstack
}

install_minio() {
  if [[ -e $minio_dir/installed || -n $(find_conda) ]]; then
    install_once "$minio_dir" add_minio
    PATH=$minio_dir/bin:$PATH
  elif ! command -v minio >/dev/null; then
    die "the tests need MinIO: put minio on the PATH, or micromamba, mamba or conda to install it with"
  fi
}

install_rclone() { install_client rclone "$rclone_dir" SVC_TEST_RCLONE; }

install_restic() { install_client restic "$restic_dir" SVC_BENCH_RESTIC; }

# install_client NAME DIRECTORY VARIABLE exports the path of the pinned program, or else of the one on the PATH.
install_client() {
  local program=$2/bin/$1
  if [[ -e $2/installed || -n $(find_conda) ]]; then
    install_once "$2" "add_$1"
  elif ! program=$(command -v "$1"); then
    die "$1 is needed: put it on the PATH, or micromamba, mamba or conda to install it with"
  fi
  export "$3=$program"
}

# What the writers make is kept, under a name that changes with them and with the script.
install_writers() {
  local checksum
  install_uv
  install_once "$writers_dir" add_writers
  read -r checksum _ < <(cksum "$parts/documents.py")
  export SVC_BENCH_PYTHON=$writers_dir/bin/python SVC_BENCH_DOCUMENTS=$writers_dir/documents-$checksum
}

# Calls INSTALLER with DIRECTORY and its version, unless an earlier call got to its end.
install_once() {
  local directory=$1 installer=$2
  [[ ! -e $directory/installed ]] || return 0
  mkdir -p "$tools"
  (
    # Several checkouts may share the tools.
    if command -v flock >/dev/null; then flock 9; fi
    [[ ! -e $directory/installed ]] || exit 0
    say "Installing ${directory##*/}"
    trap '[[ -e $directory/installed ]] || say "local-stack: could not install ${directory##*/}"' EXIT
    rm -rf "$directory"
    "$installer" "$directory" "${directory##*-}" >&2
    touch "$directory/installed"
  ) 9>"$tools/lock"
}

uv() { UV_SYSTEM_CERTS=1 "$uv_dir/bin/uv" --quiet "$@"; }

# Makes a virtual environment in DIRECTORY from PYTHON; the other arguments go to `pip install`.
add_venv() {
  uv venv --no-project --python "$2" "$1"
  uv pip install --python "$1/bin/python" "${@:3}"
}

add_uv() {
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet "uv==$2"
}

# Its one dependency is Zig, which only `cargo lambda build` uses.
add_cargo_lambda() { add_venv "$1" "$uv_dir/bin/python" --no-deps "cargo-lambda==$2"; }

# The dates pin everything that these two depend on. Later releases of those break LocalStack.
add_moto() { add_venv "$1" "$uv_dir/bin/python" --exclude-newer 2026-12-24 "moto[dynamodb]==$2" flask flask-cors; }

add_localstack() {
  local python
  python=$(find_python_3_13) || die "LocalStack needs Python 3.13: install it, or micromamba, mamba or conda"
  add_venv "$1" "$python" --exclude-newer 2026-03-01 "localstack-core[runtime]==$2"
}

add_minio() { conda_create "$1" "minio-server=$2"; }

add_rclone() { conda_create "$1" "rclone=$2"; }

add_restic() { conda_create "$1" "restic=$2"; }

add_writers() {
  add_venv "$1" "$uv_dir/bin/python" --exclude-newer "${2//./-}" python-pptx python-docx openpyxl reportlab pypdf pillow
}

# Prints the path of an installed Python 3.13, or of one that it installs.
find_python_3_13() {
  local python
  for python in "$(command -v python3.13)" "$(uv python find --no-project 3.13 2>/dev/null)" \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.13.*/bin/python "$tools/python/bin/python"; do
    if "$python" -c 'import sys; assert sys.version_info[:2] == (3, 13); print(sys.executable)' 2>/dev/null; then
      return
    fi
  done
  if [[ -n $(find_conda) ]]; then
    conda_create "$tools/python" python=3.13 >&2 && echo "$tools/python/bin/python"
  else
    export UV_PYTHON_INSTALL_DIR=$tools/uv-python
    uv python install --no-bin 3.13 >&2 && "$uv_dir/bin/uv" python find --no-project 3.13
  fi
}

find_conda() { command -v micromamba || command -v mamba || command -v conda || true; }

conda_create() { "$(find_conda)" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "$2"; }
