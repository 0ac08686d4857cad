# A new virtual environment, which is removed on exit.
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
python3 -m venv "$WORK/venv"
source "$WORK/venv/bin/activate"
pip install --quiet --upgrade pip

section() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }

# build NAME [pip options]: another build of the package, to run with PYTHONPATH="$WORK/NAME".
build() { pip install --quiet --no-deps --target "$WORK/$1" "${@:2}" .; }

# Runs a command that uses a build with MLCORE_SANITIZE. Python itself isn't built with the sanitizer, so that has to
# load first, with the C++ library that it hooks.
sanitized() {
  LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=1024 "$@"
}

# NVIDIA's own packages of the compiler, unless the machine has one.
require_nvcc() {
  command -v nvcc >/dev/null && return
  pip install --quiet 'cuda-toolkit[nvcc,cccl,cudart]==13.0.*'
  local home
  home=$(python -c 'import nvidia; print(nvidia.__path__[0])')/cu13
  ln -s lib "$home/lib64"
  PATH="$home/bin:$PATH"
}
