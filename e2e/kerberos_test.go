//go:build kerberos && realkafka

package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

// The clients and the KDC share this file. It names the only KDC, so that nothing is looked up in DNS.
const krb5Settings = `[libdefaults]
default_realm = FIREHOSE.TEST
dns_lookup_kdc = false
dns_lookup_realm = false
rdns = false
[realms]
FIREHOSE.TEST = {
  kdc = 127.0.0.1:%[1]d
  kdc_listen = 127.0.0.1:%[1]d
  kdc_tcp_listen = 127.0.0.1:%[1]d
  database_name = %[2]s/principals
  key_stash_file = %[2]s/stash
}
[dbmodules]
db_module_dir = %[3]s
[logging]
kdc = STDERR
`

// kdc is MIT's server, from the folder that scripts/install-tools.sh unpacks it into.
type kdc struct {
	folder, programs string
	env              rig.Env
}

func startKDC(t *testing.T) kdc {
	program, err := exec.LookPath("krb5kdc")
	rig.Must(t, err)
	program, err = filepath.EvalSymlinks(program)
	rig.Must(t, err)
	k := kdc{folder: t.TempDir(), programs: filepath.Join(program, "../..")}
	modules, _ := filepath.Glob(k.programs + "/lib/*/krb5/plugins/kdb")
	settings := writeFile(t, k.folder, "krb5.conf", fmt.Sprintf(krb5Settings, freePort(t), k.folder, strings.Join(modules, "")))
	k.env = rig.Env{"KRB5_CONFIG": settings, "KRB5_KDC_PROFILE": settings}
	k.run(t, "sbin/kdb5_util", "create", "-s", "-P", "master-password")
	rig.Start(t, rig.Command{Binary: program, Args: []string{"-n"}, Env: k.env}).AwaitOutput("commencing operation")
	return k
}

func (k kdc) run(t *testing.T, program string, args ...string) {
	t.Helper()
	exitsWith(t, rig.Start(t, rig.Command{Binary: filepath.Join(k.programs, program), Args: args, Env: k.env}), 0)
}

// addPrincipal returns the path of its keytab.
func (k kdc) addPrincipal(t *testing.T, name string) string {
	t.Helper()
	keytab := filepath.Join(k.folder, filepath.Dir(name)+".keytab")
	k.run(t, "sbin/kadmin.local", "-p", "admin", "addprinc", "-randkey", "+requires_preauth", name)
	k.run(t, "sbin/kadmin.local", "-p", "admin", "ktadd", "-k", keytab, name)
	return keytab
}

func TestKerberosWithARealKDCAndBroker(t *testing.T) {
	const module = "com.sun.security.auth.module.Krb5LoginModule required "
	k := startKDC(t)
	t.Setenv("JAVA_TOOL_OPTIONS", "-Djava.security.krb5.conf="+k.env["KRB5_CONFIG"]) // for the broker
	cluster := rig.StartCluster(t, 1, "listener.name.sasl.sasl.enabled.mechanisms=GSSAPI", "sasl.kerberos.service.name=kafka",
		"sasl.kerberos.principal.to.local.rules=RULE:[2:$1]", "listener.name.sasl.gssapi.sasl.jaas.config="+module+
			fmt.Sprintf(`useKeyTab=true storeKey=true isInitiator=false keyTab=%q principal="kafka/127.0.0.1@FIREHOSE.TEST";`, k.addPrincipal(t, "kafka/127.0.0.1")))
	brokers := cluster.Addresses("bootstrap-sasl")
	newRig := func(t *testing.T) *rig.Rig { return rig.New(t, rig.Config{Cluster: cluster}) }
	login := func(options string) rig.Env {
		return rig.Env{"SECURITY_PROTOCOL": "SASL_SSL", "SSL_TRUSTSTORE_TYPE": "PEM", "SSL_TRUSTSTORE_LOCATION": filepath.Join(cluster.Dir, "tls/ca.pem"),
			"SASL_MECHANISM": "GSSAPI", "SASL_KERBEROS_SERVICE_NAME": "kafka", "SASL_JAAS_CONFIG": module + options + ";"}
	}
	consumer := func(properties rig.Env) rig.Env {
		return rig.Merge(rig.PerRecord, k.env, rig.Env{"SOURCE_KAFKA_BROKERS": brokers}, prefixed("SOURCE_KAFKA_CONSUMER_CONFIG_", properties))
	}
	keytab := k.addPrincipal(t, "firehose/orders")
	withKeytab := login(fmt.Sprintf(`useKeyTab=true storeKey=true keyTab=%q principal="firehose/orders@FIREHOSE.TEST"`, keytab))

	t.Run("a ticket cache", func(t *testing.T) {
		r, cache := newRig(t), filepath.Join(k.folder, "tickets")
		k.run(t, "bin/kinit", "-k", "-t", keytab, "-c", cache, "firehose/orders")
		equal(t, "the requests", len(deliver(r, orders(3), consumer(login("useTicketCache=true")), rig.Env{"KRB5CCNAME": "FILE:" + cache})), 3)
	})
	t.Run("check", func(t *testing.T) {
		r := newRig(t)
		exitsWith(t, command(r, consumer(withKeytab), "check"), 0, "ok    broker    has "+r.Kafka.Topic)
		exitsWith(t, command(r, consumer(rig.Merge(withKeytab, rig.Env{"SASL_KERBEROS_SERVICE_NAME": "other"})), "check"), 1, "KDC_ERR_S_PRINCIPAL_UNKNOWN", "that the KDC knows")
	})
	t.Run("a keytab that is rotated, with a DLQ", func(t *testing.T) {
		r := newRig(t)
		topic, dlq := kafkaDLQ(r)
		r.Kafka.CreateTopic(topic, 1, nil)
		records := orders(20)
		r.Produce(records[:10]...)
		worker := r.Start(consumer(withKeytab), dlq, rig.Env{"DLQ_KAFKA_BROKERS": brokers}, prefixed("DLQ_KAFKA_", withKeytab))
		r.Finish()
		k.run(t, "sbin/kadmin.local", "-p", "admin", "ktadd", "-k", keytab, "firehose/orders") // which replaces the KDC's keys
		// The listener ends each session after two seconds, so every connection logs in again during this wait.
		time.Sleep(5 * time.Second)
		r.Kafka.Produce(values("\xff")...)
		r.Produce(records[10:]...)
		r.Finish()
		equal(t, "the dead letters", worker.Stop().DeadLettered, 1)
		equal(t, "the DLQ", valuesOf(r.Kafka.Read(topic)), []string{"\xff"})
	})
}
