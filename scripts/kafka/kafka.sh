#!/usr/bin/env bash
# Runs Apache Kafka on loopback for tests. Needs a JDK (17 or later), Maven and openssl.
#
#   kafka.sh install                      fetch the jars into .tools/kafka
#   kafka.sh start DIR [BROKERS [NAME=VALUE...]]
#                                         start a new cluster of 1 or 3 brokers, with those properties, and wait for it
#   kafka.sh stop DIR                     kill its brokers; DIR is left for its logs
#   kafka.sh stop-broker DIR N [SIGNAL]   send SIGNAL (default TERM) to broker N (1 to 3), and wait for its exit
#   kafka.sh start-broker DIR N           start it again on the same ports, and wait for it
#   kafka.sh java CLASS|File.java ARGS    run a tool, such as org.apache.kafka.tools.TopicCommand
#
# Tests use the cluster when FIREHOSE_TEST_KAFKA names DIR. Topics are not created automatically.
#
#   DIR/bootstrap        addresses for PLAINTEXT, separated by commas
#   DIR/bootstrap-sasl   addresses for SASL_SSL. PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512 take the user
#                        "firehose" with the password "firehose-secret". OAUTHBEARER takes an
#                        unsigned JWT that has the claims sub and exp.
#   DIR/bootstrap-mtls   addresses for SSL, with a client certificate required
#   DIR/tls/             the CA: ca.pem, truststore.p12, truststore.jks
#                        the client certificate: client.pem with client.key or client-encrypted.key,
#                        client.p12, client.jks
#                        The password of the stores is "store-secret". The password of the keys
#                        in client-encrypted.key and client.jks is "key-secret".
#   DIR/broker-N/        server.properties, data, log, pid
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
jars=$(cd "$here/../.." && pwd)/.tools/kafka
# These JVMs are short-lived and share the CPU with the tests, so the options favour a quick start.
jvm=(java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$jars/*"
  "-Dlog4j2.configurationFile=$here/log4j2.properties")

fail() {
  echo "kafka.sh: $*" >&2
  exit 1
}

usage() {
  sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

install_jars() {
  cmp -s "$here/pom.xml" "$jars/pom.xml" && return
  rm -rf "$jars"
  mvn --batch-mode --quiet --file "$here/pom.xml" dependency:copy-dependencies \
    -DincludeScope=runtime "-DoutputDirectory=$jars" >&2
  cp "$here/pom.xml" "$jars/pom.xml"
}

# Shows a command's output only if it fails.
quietly() {
  local output
  output=$("$@" 2>&1) || fail "$1 failed: $output"
}

make_certificates() (
  mkdir "$dir/tls"
  cd "$dir/tls"
  local request=(openssl req -x509 -newkey rsa:2048 -noenc -days 365) name
  quietly "${request[@]}" -subj /CN=test-ca -keyout ca.key -out ca.pem
  for name in broker client; do
    quietly "${request[@]}" -subj "/CN=$name" -keyout $name.key -out $name.pem -CA ca.pem -CAkey ca.key \
      -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost
  done
  cat broker.key broker.pem >broker-store.pem
  quietly openssl pkcs8 -topk8 -in client.key -out client-encrypted.key -passout pass:key-secret
  quietly openssl pkcs12 -export -name client -inkey client.key -in client.pem -certfile ca.pem \
    -out client-openssl.p12 -passout pass:store-secret
)

make_stores() (
  cd "$dir/tls"
  local trust=(keytool -importcert -noprompt -alias ca -file ca.pem -storepass store-secret)
  local convert=(keytool -importkeystore -srckeystore client-openssl.p12 -srcalias client
    -srcstorepass store-secret -deststorepass store-secret)
  quietly "${trust[@]}" -storetype PKCS12 -keystore truststore.p12
  quietly "${trust[@]}" -storetype JKS -keystore truststore.jks
  quietly "${convert[@]}" -deststoretype PKCS12 -destkeystore client.p12
  quietly "${convert[@]}" -deststoretype JKS -destkeystore client.jks -destkeypass key-secret
)

# address N LISTENER prints an address of broker N. LISTENER is 0 for plaintext, 1 for SASL,
# 2 for mutual TLS and 3 for the controller.
address() {
  echo "127.0.0.1:${ports[($1 - 1) * 4 + $2]}"
}

addresses() {
  local n
  for n in $(seq "$brokers"); do address "$n" "$1"; done | paste -sd, -
}

write_properties() {
  local n=$1 voters security=org.apache.kafka.common.security in_sync=$((brokers / 2 + 1))
  voters=$(for id in $(seq "$brokers"); do echo "$id@$(address "$id" 3)"; done | paste -sd, -)
  cat >"$dir/broker-$n/server.properties" <<PROPERTIES
process.roles=broker,controller
node.id=$n
log.dirs=$dir/broker-$n/data
controller.quorum.voters=$voters
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://$(address "$n" 0),SASL://$(address "$n" 1),MTLS://$(address "$n" 2),CONTROLLER://$(address "$n" 3)
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL:SASL_SSL,MTLS:SSL,CONTROLLER:PLAINTEXT
inter.broker.listener.name=PLAINTEXT

auto.create.topics.enable=false
default.replication.factor=$brokers
min.insync.replicas=$in_sync
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
offsets.topic.num.partitions=3
offsets.topic.replication.factor=$brokers
transaction.state.log.num.partitions=3
transaction.state.log.replication.factor=$brokers
transaction.state.log.min.isr=$in_sync
log.cleaner.dedupe.buffer.size=8388608
log.cleaner.backoff.ms=500
num.network.threads=2
num.io.threads=4

ssl.keystore.type=PEM
ssl.keystore.location=$dir/tls/broker-store.pem
ssl.truststore.type=PEM
ssl.truststore.location=$dir/tls/ca.pem
# Sessions expire quickly, so that the tests that use SASL also cover re-authentication.
listener.name.sasl.connections.max.reauth.ms=2000
listener.name.mtls.ssl.client.auth=required
listener.name.sasl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl.plain.sasl.jaas.config=$security.plain.PlainLoginModule required user_firehose="firehose-secret";
listener.name.sasl.scram-sha-256.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.sasl.scram-sha-512.sasl.jaas.config=$security.scram.ScramLoginModule required;
listener.name.sasl.oauthbearer.sasl.jaas.config=$security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
PROPERTIES
  # Of two lines with the same name, Kafka uses the later one.
  printf '%s\n' "${@:2}" >>"$dir/broker-$n/server.properties"
}

format_storage() {
  quietly "${jvm[@]}" -Dlog.level=warn kafka.tools.StorageTool format \
    --cluster-id ZmlyZWhvc2UtdGVzdHMtMQ --config "$dir/broker-$1/server.properties" \
    --add-scram 'SCRAM-SHA-256=[name=firehose,password=firehose-secret]' \
    --add-scram 'SCRAM-SHA-512=[name=firehose,password=firehose-secret]'
}

# Check the command line too, because the recorded pid may now belong to another process.
is_running() {
  local home=$dir/broker-$1
  [[ -f $home/pid && $(ps -ww -o args= -p "$(<"$home/pid")") == *"$home/server.properties" ]]
}

launch() {
  local home=$dir/broker-$1
  [[ -f $home/server.properties ]] || fail "$dir has no broker $1"
  if is_running "$1"; then fail "broker $1 is already running"; fi
  if [[ -f $home/log ]]; then cat "$home/log" >>"$home/log.earlier"; fi
  : >"$home/log"
  nohup "${jvm[@]}" -Dlog.level=info kafka.Kafka "$home/server.properties" </dev/null >>"$home/log" 2>&1 &
  echo $! >"$home/pid"
}

await_ready() {
  local log=$dir/broker-$1/log deadline=$((SECONDS + 180))
  until grep -q 'Kafka Server started' "$log"; do
    sleep 0.5
    if ! is_running "$1" || ((SECONDS > deadline)); then
      tail -n 30 "$log" >&2
      fail "broker $1 did not start: see $log"
    fi
  done
}

stop_broker() {
  local signal=${2:-TERM} deadline=$((SECONDS + 120))
  [[ -d $dir/broker-$1 ]] || fail "$dir has no broker $1"
  is_running "$1" || return 0
  kill -s "${signal#SIG}" "$(<"$dir/broker-$1/pid")"
  # STOP and CONT suspend and resume a broker, so there is no exit to wait for.
  [[ $signal == *STOP || $signal == *CONT ]] && return
  while is_running "$1"; do
    ((SECONDS < deadline)) || fail "broker $1 is still running after $signal"
    sleep 0.1
  done
}

# This uses KILL. After TERM, the last of three brokers would wait for minutes, because a
# controlled shutdown needs a quorum.
stop_cluster() {
  local home
  for home in "$dir"/broker-*; do
    if [[ -d $home ]]; then stop_broker "${home##*-}" KILL; fi
  done
}

start_cluster() {
  local n
  brokers=${1:-1}
  [[ $brokers == [13] ]] || fail "BROKERS is $brokers: use 1 or 3"
  [[ ! -e $dir/tls ]] || fail "$dir was already used for a cluster: stop it and remove it, or name another folder"
  install_jars
  trap stop_cluster EXIT
  make_certificates
  read -ra ports < <("${jvm[@]}" "$here/FreePorts.java" $((brokers * 4)))
  for n in $(seq "$brokers"); do
    mkdir "$dir/broker-$n"
    write_properties "$n" "${@:2}"
    format_storage "$n"
  done
  for n in $(seq "$brokers"); do launch "$n"; done
  make_stores
  for n in $(seq "$brokers"); do await_ready "$n"; done
  addresses 1 >"$dir/bootstrap-sasl"
  addresses 2 >"$dir/bootstrap-mtls"
  addresses 0 | tee "$dir/bootstrap"
  trap - EXIT
}

enter() {
  dir=$(cd "$1" && pwd -P)
}

case ${1:-}:$# in
install:1) install_jars ;;
start:1) usage ;;
start:*) mkdir -p "$2"; enter "$2"; start_cluster "${@:3}" ;;
stop:2) enter "$2"; stop_cluster ;;
stop-broker:[34]) enter "$2"; stop_broker "$3" "${4:-}" ;;
start-broker:3) enter "$2"; launch "$3"; await_ready "$3" ;;
java:1) usage ;;
java:*) install_jars; exec "${jvm[@]}" -Dlog.level=warn "${@:2}" ;;
*) usage ;;
esac
