# shellcheck shell=bash
# Shared by the scripts in this folder, which run from the project's root.

# Debian keeps servers off an ordinary user's PATH.
PATH=$PATH:/usr/sbin

# Each argument is program:debian-package; the program may be a path with a wildcard. Installs
# what is missing where apt allows, and otherwise names it.
require_programs() {
  local pair missing=() as_root=()
  for pair in "$@"; do
    command -v "${pair%%:*}" >/dev/null || compgen -G "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if command -v apt-get >/dev/null && "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}"; then
    return 0
  fi
  echo "Please install these packages (Debian's names), then try again: ${missing[*]}" >&2
  return 1
}

# Puts the tools of requirements-dev.txt on PATH.
python_tools() {
  local venv=$PWD/target/python
  require_programs python3:python3
  python3 -c 'import ensurepip' 2>/dev/null || require_programs python3-venv:python3-venv
  if ! cmp -s requirements-dev.txt "$venv/installed.txt"; then
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install -q -r requirements-dev.txt
    cp requirements-dev.txt "$venv/installed.txt"
  fi
  PATH=$venv/bin:$PATH
}
