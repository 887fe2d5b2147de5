package kafkaclient

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

func passwordLogin(mechanism, user, password string) props {
	module := scramModule
	if strings.EqualFold(mechanism, "PLAIN") {
		module = plainModule
	}
	return props{
		"SECURITY_PROTOCOL": "sasl_plaintext", "SASL_MECHANISM": mechanism,
		"SASL_JAAS_CONFIG": module + ` required username="` + user + `" password="` + password + `";`,
	}
}

func TestPasswordMechanismsLogIn(t *testing.T) {
	// SASLprep would turn the ligature into two letters, and Kafka does not.
	const password = secretMark + " =,;$ﬁ"
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		brokers := startBroker(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "ann", password))
		if err := connect(brokers, consumer(t, passwordLogin(strings.ToLower(mechanism), "ann", password))); err != nil {
			t.Errorf("%s: %v", mechanism, err)
		}
		wantError(t, connect(brokers, consumer(t, passwordLogin(mechanism, "ann", secretMark))), "credentials")
		wantError(t, connect(brokers, consumer(t, nil)), "SECURITY_PROTOCOL")
	}
}

func TestSCRAMFollowsItsFile(t *testing.T) {
	t.Parallel()
	brokers := startBroker(t, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "ann", "new"))
	path := tempFile(t, passwordLogin("SCRAM-SHA-256", "ann", "old")["SASL_JAAS_CONFIG"])
	settings := consumer(t, props{"SECURITY_PROTOCOL": "SASL_PLAINTEXT", "SASL_MECHANISM": "SCRAM-SHA-256", "SASL_JAAS_CONFIG_FILE": path})
	wantError(t, connect(brokers, settings), "credentials")

	overwrite(t, path, passwordLogin("SCRAM-SHA-256", "ann", "new")["SASL_JAAS_CONFIG"]+"\n")
	eventually(t, "the new password is used", func() bool { return connect(brokers, settings) == nil })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestBadLoginSettingsAreRefusedWithoutTheSecret(t *testing.T) {
	const options = ` required username="ann" password="` + secretMark + `"`
	for cause, change := range map[string]props{
		"must be com.sun.security":      {"SASL_MECHANISM": "GSSAPI"},
		"must be one of PLAIN":          {"SASL_MECHANISM": "DIGEST-MD5"},
		"with MSK's callback handler":   {"SASL_CLIENT_CALLBACK_HANDLER_CLASS": mskHandlers[0]},
		"Java's default is GSSAPI":      {"SASL_MECHANISM": ""},
		"required with this mechanism":  {"SASL_JAAS_CONFIG": ""},
		"the login module must be":      {"SASL_JAAS_CONFIG": "com.example.Ours" + options + ";"},
		"options username and password": {"SASL_JAAS_CONFIG": scramModule + ` required password="` + secretMark + `";`},
		"delegation tokens":             {"SASL_JAAS_CONFIG": scramModule + options + ` tokenauth="true";`},
		"a quote is not closed":         {"SASL_JAAS_CONFIG": scramModule + options + `";`},
		"set either this or":            {"SASL_JAAS_CONFIG_FILE": tempFile(t, secretMark)},
		"no such file":                  {"SASL_JAAS_CONFIG": "", "SASL_JAAS_CONFIG_FILE": t.TempDir() + "/absent"},
		"Java classes cannot be loaded": {"SASL_LOGIN_CALLBACK_HANDLER_CLASS": "com.example.Handler"},
	} {
		_, err := Consumer(testPrefix, with(passwordLogin("SCRAM-SHA-512", "ann", secretMark), change))
		wantError(t, err, cause)
	}
}
