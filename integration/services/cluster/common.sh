# shellcheck shell=bash disable=SC2154
# A Pulsar cluster whose parts are separate processes, so that each can be killed alone.
# Start `zookeeper`, run `initialize` once, then start any number of `bookie`, `broker` and `proxy`.
# Each takes WORK_DIR BASE_PORT, and lines in WORK_DIR/extra.conf override its settings.
#
# ZOOKEEPER_PORT  where the metadata store is
# SECRETS         a folder with ca.pem, server.pem, server.key, token.key, htpasswd, admin.token
#                 and proxy.token. It turns on TLS, authentication and authorization.
. "$(dirname "$0")/../lib.sh"
arguments "$@"

class_path=

# use NAME POM [MAVEN_OPTION...]: adds the POM's jars to the class path.
use() {
  jars "$@"
  class_path+="${class_path:+:}$home/lib/*"
}
use_broker() {
  local version=${PULSAR_VERSION:-4.2.4}
  use "pulsar-broker-$version" "$here/../pulsar/pom.xml" -Dmodule=pulsar-broker -Dpulsar="$version"
}

# run CLASS ARGUMENT...: becomes that Java program.
run() {
  exec "${PULSAR_JAVA_HOME:+$PULSAR_JAVA_HOME/bin/}java" -Xmx512m -XX:MaxDirectMemorySize=512m "${jvm[@]}" -cp "$class_path" "$@"
}

# configure FILE...: merges those files of this folder and extra.conf into server.conf.
configure() {
  local file text
  touch extra.conf
  for file; do
    [[ $file == secure* && -z ${SECRETS:-} ]] && continue
    text=$(render "$here/$file")
    text=${text//@ZOOKEEPER@/127.0.0.1:${ZOOKEEPER_PORT:-}}
    printf '%s\n' "${text//@SECRETS@/"${SECRETS:-}"}"
  done | cat - extra.conf | last_setting_wins >server.conf
}
