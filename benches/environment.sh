# shellcheck shell=bash
# Goes to this folder, and puts the benchmarks' Python, which lives in the cache, on the path.
source "$(dirname "${BASH_SOURCE[0]}")/../tests/servers/common.sh"
cd "$servers/../../benches"
[[ -d $cache/venv ]] || python3 -m venv "$cache/venv"
PATH=$cache/venv/bin:$PATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1
