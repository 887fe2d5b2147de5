package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

type variables = map[string]string

// validWith returns the variables of a valid Kafka to HTTP worker, with the changes applied.
func validWith(changes variables) variables {
	env := variables{
		"SOURCE_KAFKA_BROKERS": "broker.test:9092", "SOURCE_KAFKA_TOPIC": "orders", "SOURCE_KAFKA_CONSUMER_GROUP_ID": "group",
		"SINK_TYPE": "http", "SINK_HTTP_SERVICE_URL": "http://api.test/",
	}
	maps.Copy(env, changes)
	return env
}

func mustLoad(t *testing.T, changes variables) (worker *Settings, routes []*Settings) {
	t.Helper()
	worker, routes, err := Load(validWith(changes))
	if err != nil {
		t.Fatal(err)
	}
	return worker, routes
}

func TestLoadNeitherReadsNorChangesAnythingElse(t *testing.T) {
	t.Setenv("SINK_HTTP_MAX_CONNECTIONS", "77")
	t.Setenv("FROM_PROCESS", "x")
	missingFile := filepath.Join(t.TempDir(), "missing")
	env := validWith(variables{
		"SOURCE_KAFKA_BROKERS": "PLAINTEXT://broker.test:9092", "SINK_HTTP_SIGNING_SECRET": "hunter2",
		"SINK_HTTP_AUTH_TYPE": "bearer", "SINK_HTTP_AUTH_TOKEN_FILE": missingFile,
	})
	envBefore, processBefore := maps.Clone(env), os.Environ()
	s, _, err := Load(env)
	if err != nil || s.HTTP.Connections.Max != 10 || s.HTTP.Client.Token.Path != missingFile {
		t.Errorf("got %d connections, the token file %q and the error %v", s.HTTP.Connections.Max, s.HTTP.Client.Token.Path, err)
	}
	if !maps.Equal(env, envBefore) || !slices.Equal(os.Environ(), processBefore) {
		t.Error("Load changed its argument or the process's environment")
	}
	if _, _, err := Load(validWith(variables{"SOURCE_KAFKA_TOPIC": "${FROM_PROCESS}"})); err == nil {
		t.Error("a reference was resolved from the process's environment")
	}
}

func TestOneLoadDoesNotAffectTheNext(t *testing.T) {
	other, _ := mustLoad(t, variables{"SINK_HTTP_MAX_CONNECTIONS": "3", "SINK_HTTP_TYPO": "x"})
	other.HTTP.Success[0].To = 999
	s, _ := mustLoad(t, nil)
	if s.HTTP.Connections.Max != 10 || s.IsSet("SINK_HTTP_MAX_CONNECTIONS") || s.HTTP.Success.Contains(500) || len(s.Warnings) > 0 {
		t.Errorf("got %d connections, the success ranges %v and the warnings %q", s.HTTP.Connections.Max, s.HTTP.Success, s.Warnings)
	}
}

func TestCaseAndSpacesDoNotChangeAValue(t *testing.T) {
	s, _ := mustLoad(t, variables{
		"SINK_HTTP_REQUEST_METHOD": " post\r\n", "SINK_HTTP_MAX_CONNECTIONS": " 010 ", "SINK_HTTP_CIRCUIT_BREAKER_ENABLE": "fALSE",
		"SINK_HTTP_RETRY_STATUS_CODE_RANGES": "429 , 500 - 599,", "SINK_HTTP_REQUEST_TIMEOUT_MS": " ",
		"SOURCE_KAFKA_BROKERS": "a:1,\r\n SSL://b:2", "SINK_HTTP_HEADERS": "Accept: a/b, c/d,X-Rate:100%%",
	})
	got := fmt.Sprintln(s.HTTP.Method, s.HTTP.Connections.Max, s.HTTP.Breaker, s.HTTP.Retry, s.HTTP.Timeout, s.Kafka.Brokers, s.HTTP.Headers)
	if want := "POST 10 false [{429 429} {500 599}] 10000 [a:1 b:2] [{Accept a/b, c/d} {X-Rate 100%}]\n"; got != want {
		t.Errorf("\n got %swant %s", got, want)
	}
}

func TestOneProblemDoesNotHideTheOthers(t *testing.T) {
	s, _, err := Load(validWith(variables{
		"SINK_HTTP_MAX_CONNECTIONS": "0", "SINK_HTTP_ORDERING": "random", "DLQ_SINK_ENABLE": "yes", "SOURCE_KAFKA_CONSUMER_GROUP_ID": "",
		"SINK_HTTP_AUTH_USERNAME": "ann", "FILTER_ENGIN": "cel",
	}))
	for _, want := range []string{
		`SINK_HTTP_MAX_CONNECTIONS="0": must be a whole number from 1 to 10000`,
		`SINK_HTTP_ORDERING="random": must be one of key, partition, none`,
		`DLQ_SINK_ENABLE="yes": must be true or false`,
		"SOURCE_KAFKA_CONSUMER_GROUP_ID: is required",
		"SINK_HTTP_AUTH_USERNAME: has no effect without SINK_HTTP_AUTH_TYPE=basic",
		"FILTER_ENGIN: no such setting, and it is not safe to ignore; the nearest is FILTER_ENGINE",
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("the error lacks %q:\n%v", want, err)
		}
	}
	if s.HTTP.Connections.Max != 10 || s.HTTP.Ordering != "key" {
		t.Errorf("the bad settings are %d and %q, want their defaults", s.HTTP.Connections.Max, s.HTTP.Ordering)
	}
}

func TestSecretsAppearNeitherInErrorsNorInPrintedSettings(t *testing.T) {
	bad := variables{
		"SINK_HTTP_HEADERS": "Bearer hunter2", "SINK_HTTP_OAUTH2_ACCESS_TOKEN_URL": "ann:hunter2@login.test", "SINK_HTTP_OAUTH2_PARAMS": "hunter2",
		"SINK_HTTP_SERVICE_URL": "http://ann:hunter2@${MISSING}/", "SINK_HTTP_OAUTH2_CLIENT_SECRET": "hunter2${MISSING}",
	}
	env := validWith(bad)
	env["SINK_HTTP_SIGNING_SECRET"] = "hunter2"
	s, _, err := Load(env)
	for name := range bad {
		if !strings.Contains(fmt.Sprint(err), name+": ") {
			t.Errorf("the error does not name %s:\n%v", name, err)
		}
	}
	if printed := fmt.Sprintf("%v %+v %#v", err, s, s); strings.Contains(printed, "hunter2") || s.HTTP.Signing.Text() != "hunter2" {
		t.Errorf("the secret is printed, or was not loaded:\n%s", printed)
	}
}

func TestARoutesOverrideDoesNotReachOtherRoutes(t *testing.T) {
	changes := variables{"SOURCE_TYPE": "http", "SOURCE_HTTP_ROUTES": "git-hub,shop", "SINK_HTTP_MAX_CONNECTIONS": "4", "GIT_HUB_SINK_HTTP_MAX_CONNECTIONS": "2"}
	worker, routes := mustLoad(t, changes)
	got := map[string]int{worker.Route: worker.HTTP.Connections.Max}
	for _, route := range routes {
		got[route.Route] = route.HTTP.Connections.Max
	}
	if want := (map[string]int{"": 4, "git-hub": 2, "shop": 4}); !reflect.DeepEqual(got, want) {
		t.Errorf("connections %v, want %v", got, want)
	}

	changes["SHOP_SOURCE_HTTP_ADDRESS"] = ":9000"
	if _, _, err := Load(validWith(changes)); !strings.Contains(fmt.Sprint(err), "SHOP_SOURCE_HTTP_ADDRESS: is the same for all routes") {
		t.Errorf("an address for one route gives %v", err)
	}
}

func TestHTTPV2DoesNotReadJavasSettingsForHTTP(t *testing.T) {
	s, _ := mustLoad(t, variables{
		"SINK_TYPE": "httpv2", "SINK_HTTPV2_SERVICE_URL": "http://v2.test/", "SINK_HTTP_REQUEST_METHOD": "POST", "SINK_HTTP_COMPRESSION": "gzip",
	})
	// Java Firehose has no setting for compression, so that one keeps its prefix.
	if s.HTTP.URL != "http://v2.test/" || s.HTTP.Method != "PUT" || s.HTTP.Compression != "gzip" {
		t.Errorf("got %s %s with the compression %s", s.HTTP.Method, s.HTTP.URL, s.HTTP.Compression)
	}
}

func TestAnEmptyErrorTypeListIsNotTakenForUnset(t *testing.T) {
	s, _ := mustLoad(t, variables{"ERROR_TYPES_FOR_DLQ": ""})
	if !s.Retry.ForDLQ.Set || s.Retry.ForRetry.Set {
		t.Errorf("the empty list is %+v, and the unset one %+v", s.Retry.ForDLQ, s.Retry.ForRetry)
	}
}

func TestOnlyMisspeltSettingsAreWarnedOf(t *testing.T) {
	s, _ := mustLoad(t, variables{
		"RETRY_MAX_ATEMPTS": "3", "APPLICATION_THREAD_COUNT": "2", "PATH": "/bin",
		// Kubernetes sets these for a Service with the name filter-api.
		"FILTER_API_SERVICE_HOST": "service.test", "FILTER_API_PORT_80_TCP": "tcp://service.test:80",
	})
	if want := []string{"RETRY_MAX_ATEMPTS is not a setting and is ignored; the nearest is RETRY_MAX_ATTEMPTS"}; !slices.Equal(s.Warnings, want) {
		t.Errorf("warnings %q, want %q", s.Warnings, want)
	}
}
