# shellcheck shell=bash disable=SC2034
# What the server recipes and the scripts have in common. Source it from bash.
set -euo pipefail

# The folder of the script that was run.
here=$(cd "$(dirname "$0")" && pwd)

# Root's home is closed to servers that drop root, so root caches under /var/cache.
if ((EUID == 0)); then cache=/var/cache; else cache=${XDG_CACHE_HOME:-$HOME/.cache}; fi
cache=${SERVICES_CACHE:-$cache/ml-pulsar-services}

# arguments WORK_DIR BASE_PORT: sets $work and $port, and enters $work.
arguments() {
  if (($# != 2)) || [[ ! $2 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 WORK_DIR BASE_PORT" >&2
    exit 2
  fi
  mkdir -p "$1"
  cd "$1"
  work=$PWD port=$2
}

# cached NAME COMMAND...: sets $home to the cache folder NAME, which COMMAND fills once.
cached() {
  home=$cache/$1
  shift
  [[ -e $home/.installed ]] && return
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $home/.installed ]] && exit
    echo "installing ${home##*/}" >&2
    rm -rf "$home"
    "$@" >&2
    touch "$home/.installed"
  ) 9>"$home.lock"
}

# checksum FILE...: names a cache folder after its inputs, so that an edit installs afresh.
checksum() {
  cat "$@" | cksum | cut -d' ' -f1
}

# jars NAME POM [MAVEN_OPTION...]: puts the POM's runtime jars in $home/lib.
jars() {
  cached "$1-$(checksum "$2")" copy_jars "${@:2}"
}
copy_jars() {
  mvn -B -q -f "$@" org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies \
    -DincludeScope=runtime -Dmdep.prependGroupId -DoutputDirectory="$home/lib"
}

# debian_packages NAME...: installs those that are missing, or says how to when not root.
debian_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    echo "Some packages are missing. On Debian or Ubuntu: sudo apt-get install ${missing[*]}" >&2
    exit 1
  fi
  echo "installing ${missing[*]}" >&2
  apt-get update -qq >&2
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" >&2
}

# render FILE: prints FILE with @WORK@ and @PORT0@ to @PORT9@ (base port + digit) filled in.
render() {
  local text i
  text=$(<"$1")
  for i in {0..9}; do text=${text//@PORT$i@/$((port + i))}; done
  printf '%s\n' "${text//@WORK@/"$work"}"
}

# last_setting_wins: merges KEY=VALUE lines from standard input.
last_setting_wins() {
  awk -F= '/^[^#]/ { line[$1] = $0 } END { for (key in line) print line[key] }' | sort
}

# The JDK internals that Pulsar uses.
java_opens=()
for package in java.base/{java.io,java.lang,java.lang.reflect,java.nio,java.util,java.util.concurrent} \
  java.base/{java.util.zip,jdk.internal.misc,jdk.internal.ref,sun.net,sun.nio.ch} java.management/sun.management; do
  java_opens+=("--add-opens=$package=ALL-UNNAMED")
done

# JVM options for a quick start on few cores.
jvm=(-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true "${java_opens[@]}")

# artifact GROUP:NAME:VERSION[:TYPE]: puts one file from Maven Central in $home.
artifact() {
  mvn -B -q org.apache.maven.plugins:maven-dependency-plugin:2.8:copy -DoutputDirectory="$home" -Dartifact="$1"
}

# unprivileged: sets $as_user to a command prefix that drops root, and gives $work to that user.
unprivileged() {
  as_user=()
  ((EUID == 0)) || return 0
  chown -R nobody:nogroup "$work"
  as_user=(setpriv --reuid nobody --regid nogroup --clear-groups env HOME="$work" TMPDIR="$work")
}

# take_certificates FOLDER: copies a server's PEM files into $work, where a server that drops root
# can read them.
take_certificates() {
  install -m 600 "$1"/{ca.pem,server.pem,server.key} "$work"
}
