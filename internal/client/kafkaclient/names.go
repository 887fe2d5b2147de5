package kafkaclient

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// propertyNames groups the names of Java's properties by how they are handled.
type propertyNames struct {
	supported []Property
	// ignored names get no warning. They matter only to a JVM, or the caller reads them itself.
	ignored []string
	// warned and refused names map to the reason given.
	warned, refused map[string]string
}

const noJavaClasses = "Java classes cannot be loaded"

var sharedNames = propertyNames{
	supported: slices.Concat(clientProperties, securityProperties),
	ignored: strings.Fields(`
		BOOTSTRAP_RESOLVE_TIMEOUT_MS CONNECTIONS_MAX_IDLE_MS ENABLE_METRICS_PUSH
		METADATA_CLUSTER_CHECK_ENABLE METADATA_RECOVERY_REBOOTSTRAP_TRIGGER_MS METADATA_RECOVERY_STRATEGY
		AUTO_INCLUDE_JMX_REPORTER METRIC_REPORTERS METRICS_NUM_SAMPLES METRICS_RECORDING_LEVEL METRICS_SAMPLE_WINDOW_MS
		RECEIVE_BUFFER_BYTES SEND_BUFFER_BYTES RECONNECT_BACKOFF_MS RECONNECT_BACKOFF_MAX_MS RETRY_BACKOFF_MAX_MS
		SOCKET_CONNECTION_SETUP_TIMEOUT_MAX_MS
		SSL_KEYMANAGER_ALGORITHM SSL_TRUSTMANAGER_ALGORITHM SSL_SECURE_RANDOM_IMPLEMENTATION
		SASL_KERBEROS_KINIT_CMD SASL_KERBEROS_MIN_TIME_BEFORE_RELOGIN
		SASL_KERBEROS_TICKET_RENEW_JITTER SASL_KERBEROS_TICKET_RENEW_WINDOW_FACTOR
		SASL_LOGIN_CONNECT_TIMEOUT_MS SASL_LOGIN_RETRY_BACKOFF_MS SASL_LOGIN_RETRY_BACKOFF_MAX_MS
		SASL_LOGIN_REFRESH_BUFFER_SECONDS SASL_LOGIN_REFRESH_MIN_PERIOD_SECONDS
		SASL_LOGIN_REFRESH_WINDOW_FACTOR SASL_LOGIN_REFRESH_WINDOW_JITTER
		SASL_OAUTHBEARER_SCOPE_CLAIM_NAME SASL_OAUTHBEARER_SUB_CLAIM_NAME
		SASL_OAUTHBEARER_CLOCK_SKEW_SECONDS SASL_OAUTHBEARER_EXPECTED_AUDIENCE SASL_OAUTHBEARER_EXPECTED_ISSUER
		SASL_OAUTHBEARER_JWKS_ENDPOINT_URL SASL_OAUTHBEARER_JWKS_ENDPOINT_REFRESH_MS
		SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MS SASL_OAUTHBEARER_JWKS_ENDPOINT_RETRY_BACKOFF_MAX_MS`),
	warned: map[string]string{
		"INTERCEPTOR_CLASSES": noJavaClasses,
		"SECURITY_PROVIDERS":  noJavaClasses,
		"SSL_PROVIDER":        "Go's own TLS is used",
	},
	refused: map[string]string{
		"BOOTSTRAP_SERVERS":        "give the brokers in the setting that ends in _KAFKA_BROKERS",
		"CONFIG_PROVIDERS":         noJavaClasses + "; give a secret's file by adding _FILE to its name",
		"SSL_ENGINE_FACTORY_CLASS": noJavaClasses + "; use a PEM, PKCS12 or JKS store",
		"SASL_LOGIN_CLASS":         noJavaClasses + "; use SASL_MECHANISM and SASL_JAAS_CONFIG",
	},
}

// checkNames warns about, or refuses, each of the reader's properties that is neither supported nor ignored.
func checkNames(r *reader, groups ...propertyNames) {
	var accepted []string
	warned, refused := map[string]string{}, map[string]string{}
	for _, v := range groups {
		for _, p := range v.supported {
			accepted = append(accepted, p.Name)
			if p.Secret {
				accepted = append(accepted, p.Name+fileSuffix)
			}
		}
		accepted = append(accepted, v.ignored...)
		maps.Copy(warned, v.warned)
		maps.Copy(refused, v.refused)
	}
	for _, name := range slices.Sorted(maps.Keys(r.values)) {
		// An unknown name may be a misspelt secret, so its value is not shown.
		switch {
		case slices.Contains(accepted, name):
		case warned[name] != "":
			r.warn(Property{Name: name}, "has no effect: %s", warned[name])
		case refused[name] != "":
			r.refuse(Property{Name: name}, "not supported: %s", refused[name])
		default:
			reportUnknown(r, name, nearest(name, accepted))
		}
	}
}

var securityName = regexp.MustCompile(`(?i)SSL|TLS|SASL|SECURITY|JAAS|OAUTH|PASSWORD|USERNAME|KEYSTORE|TRUSTSTORE`)

// reportUnknown takes the name that was probably meant, which may be empty.
func reportUnknown(r *reader, name, meant string) {
	var hint string
	if meant != "" {
		hint = "; the nearest known name is " + r.prefix + meant
	}
	if securityName.MatchString(name) || securityName.MatchString(meant) {
		r.problems = append(r.problems, fmt.Errorf("%s%s: unknown, and a security setting is never ignored%s", r.prefix, name, hint))
	} else {
		r.warnings = append(r.warnings, fmt.Sprintf("%s%s: unknown, and ignored%s", r.prefix, name, hint))
	}
}

// nearest returns "" if no known name is close.
func nearest(name string, known []string) string {
	const maxTypos = 3
	distance := func(other string) int { return levenshtein.ComputeDistance(strings.ToUpper(name), other) }
	if best := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) }); distance(best) <= min(maxTypos, len(best)/3) {
		return best
	}
	return ""
}
