# A new virtual environment, which is removed on exit.
WORK=$(mktemp -d)
trap 'rm -rf "$WORK"' EXIT
python3 -m venv "$WORK/venv"
source "$WORK/venv/bin/activate"
pip install --quiet --upgrade pip

section() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }

# build NAME [pip options]: another build of the package, to run with PYTHONPATH="$WORK/NAME".
build() { pip install --quiet --no-deps --target "$WORK/$1" "${@:2}" .; }
