package kafkaclient

import (
	"slices"
	"testing"
)

func TestAMisspeltSecurityPropertyIsRefused(t *testing.T) {
	for name, meant := range (props{"SECURTY_PROTOCOL": "SECURITY_PROTOCOL", "SALS_MECHANISM": "SASL_MECHANISM", "JAAS_CONFIG": "never ignored"}) {
		_, err := Consumer(testPrefix, props{name: secretMark})
		wantError(t, err, testPrefix+name, meant)
	}
}

func TestAFarNameGetsNoHintAndJavasOwnAreAccepted(t *testing.T) {
	got := consumer(t, props{"COLOUR": "red", "SASL_OAUTHBEARER_EXPECTED_AUDIENCE": "kafka"}).Warnings
	if !slices.Equal(got, []string{testPrefix + "COLOUR: unknown, and ignored"}) {
		t.Errorf("got %q", got)
	}
}
