package kafkaclient

import (
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

func TestKerberosFilesAreCheckedAtStart(t *testing.T) {
	keys := keytab.New()
	if err := keys.AddEntry("firehose/orders", "EXAMPLE.TEST", secretMark, time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96); err != nil {
		t.Fatal(err)
	}
	withKeytab := `useKeyTab=TRUE storeKey=true keyTab="file:` + tempFile(t, must(keys.Marshal())) + `" `
	login := func(options string) props {
		return props{
			"SECURITY_PROTOCOL": "SASL_PLAINTEXT", "SASL_JAAS_CONFIG": kerberosModule + " required " + options + ";", "SASL_KERBEROS_SERVICE_NAME": "kafka",
			"SASL_KERBEROS_CONFIG": tempFile(t, "[libdefaults]\ndefault_realm = EXAMPLE.TEST\n"), "SASL_KERBEROS_KINIT_CMD": "/usr/bin/kinit",
		}
	}
	good := login(withKeytab + `principal="firehose/orders"`)
	settings := consumer(t, good)
	if got := settings.Config.Net.SASL.GSSAPI; got.Realm != "EXAMPLE.TEST" || got.BuildSpn(got.ServiceName, "Broker-1") != "kafka/broker-1" || len(settings.Warnings) > 0 {
		t.Errorf("got %+v and the warnings %q", got, settings.Warnings)
	}
	for cause, properties := range map[string]props{
		"has keys for: firehose/orders@EXAMPLE.TEST": login(withKeytab + `principal="firehose/orders@OTHER.TEST"`),
		"is not a keytab":                   login(`useKeyTab=true principal=a keyTab="` + tempFile(t, "\x05\x02\x00\x00\x10\x00"+secretMark) + `"`),
		"is not a ticket cache":             login(`useTicketCache=true ticketCache="` + tempFile(t, "") + `"`),
		"a file that kinit has written":     login(`useTicketCache=true ticketCache="KEYRING:persistent:1000"`),
		"cannot ask for a password":         login(`principal=a`),
		"differs from the JAAS option":      login(withKeytab + `principal="firehose/orders" serviceName=other`),
		"it is usually kafka":               with(good, props{"SASL_KERBEROS_SERVICE_NAME": ""}),
		"KAFKA_SASL_KERBEROS_CONFIG=":       with(good, props{"SASL_KERBEROS_CONFIG": t.TempDir() + "/absent"}),
		"required with GSSAPI, as: com.sun": with(good, props{"SASL_MECHANISM": "gssapi", "SASL_JAAS_CONFIG": ""}),
	} {
		_, err := Consumer(testPrefix, properties)
		wantError(t, err, cause)
	}
}

func TestKeytabThatIsCutShortAfterTheStartIsNotQuoted(t *testing.T) {
	_, err := sarama.NewKerberosClient(&sarama.GSSAPIConfig{
		AuthType: sarama.KRB5_KEYTAB_AUTH, KerberosConfigPath: tempFile(t, ""), KeyTabPath: tempFile(t, "\x05\x02\x00\x00\x10\x00"+secretMark),
	})
	wantError(t, Explain(sarama.Wrap(sarama.ErrOutOfBrokers, err)), "keytab is incomplete")
}
