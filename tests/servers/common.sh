# shellcheck shell=bash disable=SC2034
# What the scripts for tests and benchmarks agree on.
set -euo pipefail

servers=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
cache=${WEIR_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/weir}
password=test-secret
PATH=$PATH:/usr/sbin
# A JVM that is tuned to start fast rather than to run fast. It does not verify its classes, nor collect garbage only
# because it has loaded many.
quick_jvm=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -XX:MetaspaceSize=256m
  -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -XX:-PrintWarnings)

# Writes the statements that MySQL and MariaDB run as they start.
write_mysql_user() {
  cat >user.sql <<SQL
create user if not exists weir@'%' identified by '$password';
grant all on *.* to weir@'%' with grant option;
SQL
}

# jars POM NAME: puts the POM's dependencies into the cache's folder NAME, unless they are there.
jars() {
  local folder=$cache/$2
  cmp -s "$1" "$folder/pom.xml" && return
  echo "Fetching the jars of $2" >&2
  rm -rf "$folder"
  mvn -q -B -f "$1" dependency:copy-dependencies -DoutputDirectory="$folder" >&2
  cp "$1" "$folder/pom.xml"
}

# Points TMPDIR at a new folder, which is swept when this script ends.
use_swept_tmpdir() {
  TMPDIR=$(mktemp -d -t weir-run.XXXXXX)
  export TMPDIR
  chmod 755 "$TMPDIR"
  trap '"$servers/sweep" "$TMPDIR" </dev/null' EXIT
}
