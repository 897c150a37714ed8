# Sourced by the other scripts: keeps an editable install with the given extras in .venv, and puts it on PATH.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
stamp="$root/.venv/installed-$1"
if ! cmp -s "$root/pyproject.toml" "$stamp"; then
    echo "Installing ase-ead into $root/.venv" >&2
    python3 -m venv "$root/.venv"
    "$root/.venv/bin/pip" install --quiet --constraint "$root/constraints.txt" --editable "$root[$1]"
    cp "$root/pyproject.toml" "$stamp"
fi
export PATH="$root/.venv/bin:$PATH:$root/.conda/bin:$root/.conda-lammps/bin"
