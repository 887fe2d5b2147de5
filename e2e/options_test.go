package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testcert"
	"github.com/firehose/firehose/internal/testing/testschema"
)

func TestRequestModeOverridesTheFormatsRule(t *testing.T) {
	t.Parallel()
	t.Run("single", func(t *testing.T) {
		got := deliver(newRig(t), values("1", "2", "3"), rig.Batched, rig.Env{"SINK_HTTP_REQUEST_MODE": "single"})
		equal(t, "requests", len(got), 3)
	})
	t.Run("batch", func(t *testing.T) {
		got := deliver(newRig(t), values("1", "2", "3"), jsonInput, rig.Env{"SINK_HTTP_REQUEST_MODE": "batch"})
		// Where one batch ends and the next begins depends on timing, so the arrays are joined.
		equal(t, "the batches", strings.ReplaceAll(strings.Join(bodies(got), ""), "][", ","), "[1,2,3]")
	})
}

func TestHTTPV2ReadsTheQueryFromTheKeyAndLeavesDefaultsOut(t *testing.T) {
	t.Parallel()
	for defaults, body := range map[string]string{"true": `"street"`, "false": `{"to":{"city":"Oslo"}}`} {
		t.Run(defaults, func(t *testing.T) {
			order := &kgo.Record{Key: []byte("\x0a\x01k"), Value: []byte("\x0a\x01v\x9a\x01\x06\x12\x04Oslo")}
			got := deliver(newRig(t), []*kgo.Record{order}, rig.Env{
				"SINK_TYPE": "httpv2", "INPUT_SCHEMA_PROTO_CLASS": rig.OrderClass, "SINK_HTTPV2_SERVICE_URL": "{{SINK}}/in",
				"SINK_HTTPV2_QUERY_TEMPLATE": `{"id":"%s,order_id"}`, "SINK_HTTPV2_QUERY_PARAMETER_SOURCE": "key",
				"SINK_HTTPV2_REQUEST_BODY_MODE": "templatized_json", "SINK_HTTPV2_JSON_BODY_TEMPLATE": `{"to":"%s,address"}`,
				"SINK_HTTPV2_DEFAULT_FIELD_VALUE_ENABLE": defaults,
			})[0]
			equal(t, "the target", got.Target, "/in?id=k")
			contains(t, string(got.Body), body)
		})
	}
}

func TestFilterReadsTheKeyAsItsOwnClass(t *testing.T) {
	r := newRig(t)
	records := orders(3)
	records[0].Key, records[1].Key, records[2].Key = []byte("\x0a\x01a"), []byte("\x0a\x01b"), []byte("\xff")
	r.Kafka.Produce(records...)
	filter := rig.Env{
		"FILTER_ENGINE": "jexl", "FILTER_DATA_SOURCE": "key", "FILTER_SCHEMA_PROTO_CLASS": "shop.v1.OrderKey",
		"FILTER_JEXL_EXPRESSION": `orderKey.getOrderId() == "b"`,
	}
	exitsWith(t, r.Start(rig.PerRecord, filter), 1, "offset 2", "DESERIALIZATION_ERROR")
	equal(t, "the bodies", bodies(r.Endpoint.Accepted()), []string{`{"id":"order-1"}`})
	balance := r.Start(rig.PerRecord, filter, exitAtEnd, rig.Env{"FILTER_DROP_DESERIALIZATION_ERROR": "true"}).WaitClean()
	equal(t, "the balance", balance, rig.Balance{Consumed: 1, Filtered: 1})
}

func TestTimestampFilterHasAFutureWindow(t *testing.T) {
	in := func(d time.Duration) string { return fmt.Sprintf(`{"event_timestamp":%d}`, time.Now().Add(d).Unix()) }
	soon := in(time.Hour)
	got := deliver(newRig(t), values(soon, in(3*time.Hour)), jsonInput, rig.Env{"FILTER_ENGINE": "timestamp", "FILTER_TIMESTAMP_FUTURE_WINDOW_SECONDS": "7200"})
	equal(t, "the bodies", bodies(got), []string{soon})
}

func TestFailureSettingsChooseWhatStopsTheWorker(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		env      rig.Env
		status   int
		word     string
		requests int
	}{
		"unknown fields": {rig.Env{"INPUT_SCHEMA_PROTO_ALLOW_UNKNOWN_FIELDS_ENABLE": "false"}, 200, "UNKNOWN_FIELDS_ERROR", 0},
		"retries used up": {rig.Env{"RETRY_MAX_ATTEMPTS": "2", "RETRY_FAIL_AFTER_MAX_ATTEMPTS_ENABLE": "true"},
			503, "RETRY_FAIL_AFTER_MAX_ATTEMPTS_ENABLE", 3},
		"a type listed for retries": {rig.Merge(retryOnly5xx, rig.Env{
			"ERROR_TYPES_FOR_RETRY": "SINK_4XX_ERROR", "RETRY_MAX_ATTEMPTS": "1", "RETRY_FAIL_AFTER_MAX_ATTEMPTS_ENABLE": "true",
		}), 404, "SINK_4XX_ERROR", 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Kafka.Produce(values("\x0a\x01a\xf8\x7f\x01")...)
			r.Endpoint.Answer(always(rig.Reply{Status: c.status}))
			exitsWith(t, r.Start(rig.PerRecord, c.env), 1, c.word)
			equal(t, "requests, and the commit", []int64{int64(r.Endpoint.Received()), r.Kafka.Committed(0)}, []int64{int64(c.requests), 0})
		})
	}
}

func TestDLQRetriesThatRunOutStopTheWorker(t *testing.T) {
	markLong(t)
	r := newRig(t)
	_, absentTopic := kafkaDLQ(r)
	r.Kafka.Produce(values("\xff")...)
	exitsWith(t, r.Start(rig.PerRecord, absentTopic, rig.Env{"DLQ_RETRY_MAX_ATTEMPTS": "1", "DLQ_RETRY_FAIL_AFTER_MAX_ATTEMPT_ENABLE": "true"}), 1, "DLQ_RETRY_")
	equal(t, "the commit", r.Kafka.Committed(0), 0)
}

func TestConfiguredStatusesSplitABatchAndAreLogged(t *testing.T) {
	r := newRig(t)
	r.Kafka.Produce(values("1", "2")...)
	r.Endpoint.Answer(failFirst(1, rig.Reply{Status: http.StatusInsufficientStorage}))
	worker := r.Start(jsonInput, exitAtEnd, rig.Env{
		"SINK_HTTP_BATCH_DURATION": "1h", "SINK_HTTP_BATCH_SPLIT_STATUS_CODE_RANGES": "507", "SINK_HTTP_REQUEST_LOG_STATUS_CODE_RANGES": "507",
	})
	worker.WaitClean()
	equal(t, "the bodies", bodies(r.Endpoint.Requests()), []string{"[1,2]", "[1]", "[2]"})
	equal(t, "logged requests", strings.Count(worker.Output(), `"msg":"request"`), 1)
}

func TestHTTPSGoesThroughTheProxy(t *testing.T) {
	r := newRig(t)
	r.Kafka.Produce(orders(1)...)
	// The proxy refuses the CONNECT request, so nothing looks up the reserved host name.
	r.Endpoint.Answer(always(rig.Reply{Status: http.StatusForbidden}))
	r.Start(rig.PerRecord, rig.Env{"SINK_HTTP_SERVICE_URL": "https://orders.invalid/in", "HTTPS_PROXY": "{{SINK}}"})
	r.Await("a request", func() bool { return len(r.Endpoint.Requests()) > 0 })
	equal(t, "the request", requestLines(r.Endpoint.Requests()[:1]), []string{"CONNECT orders.invalid:443 "})
}

// behindMutualTLS starts a reverse proxy with mutual TLS in front of plainURL. It returns the
// proxy's URL, and the TLS settings that a worker needs to connect to it.
func behindMutualTLS(t *testing.T, plainURL, prefix string, skipVerify bool) (string, rig.Env) {
	ca := testcert.New(t)
	target, err := url.Parse(plainURL)
	rig.Must(t, err)
	server := serveTLS(t, ca, tls.RequireAndVerifyClientCert, httputil.NewSingleHostReverseProxy(target).ServeHTTP)
	cert, key, _ := ca.Issue(t, "worker")
	env := rig.Env{prefix + "TLS_CERT": cert, prefix + "TLS_KEY": key}
	if skipVerify {
		env[prefix+"TLS_SKIP_VERIFY"] = "true"
	} else {
		env[prefix+"TLS_CA"] = ca.Path
	}
	return server.URL, env
}

func TestEachServerHasItsOwnTLSSettings(t *testing.T) {
	t.Parallel()
	for _, skipVerify := range []bool{false, true} {
		t.Run(fmt.Sprint("Stencil and the issuer, unverified ", skipVerify), func(t *testing.T) {
			r := newRig(t)
			issuer, issuerTLS := behindMutualTLS(t, newIssuer(t, 3600).URL, "SINK_HTTP_OAUTH2_", skipVerify)
			stencil, stencilTLS := behindMutualTLS(t, r.Env["SCHEMA_REGISTRY_STENCIL_URLS"], "SCHEMA_REGISTRY_STENCIL_", skipVerify)
			got := deliver(r, orders(1), rig.PerRecord, oauth2Env(issuer), issuerTLS, stencilTLS, rig.Env{
				"SCHEMA_REGISTRY_STENCIL_URLS": stencil, "SCHEMA_REGISTRY_STENCIL_FETCH_HEADERS": "X-Team:shop", "SCHEMA_REGISTRY_STENCIL_FETCH_AUTH_BEARER_TOKEN": "s3cret",
			})
			equal(t, "the credentials", got[0].Header.Get("Authorization"), "Bearer token-1")
			header := r.Stencil.Requests()[0].Header
			equal(t, "Stencil's headers", []string{header.Get("X-Team"), header.Get("Authorization")}, []string{"shop", "Bearer s3cret"})
		})
		t.Run(fmt.Sprint("Confluent, unverified ", skipVerify), func(t *testing.T) {
			r, registry := newRig(t), testschema.NewConfluent(t)
			registry.Register(1, testschema.Text(`message M { string id = 1; }`))
			address, env := behindMutualTLS(t, registry.URL, "SCHEMA_REGISTRY_CONFLUENT_", skipVerify)
			got := deliver(r, []*kgo.Record{{Value: testschema.Prefixed(1, []byte("\x0a\x01a"))}}, messageFormat, env,
				rig.Env{"SCHEMA_REGISTRY_STENCIL_ENABLE": "false", "SCHEMA_REGISTRY_CONFLUENT_URL": address})
			equal(t, "the bodies", bodies(got), []string{`{"id":"a"}`})
		})
		t.Run(fmt.Sprint("the polled server, unverified ", skipVerify), func(t *testing.T) {
			polled, endpoint, start := newPoll(t)
			polled.Answer(always(rig.Reply{Status: 200, Body: []byte("1")}))
			address, env := behindMutualTLS(t, polled.URL, "SOURCE_HTTP_POLL_", skipVerify)
			start(exitAtEnd, env, rig.Env{
				"SOURCE_HTTP_POLL_URL": address, "SOURCE_HTTP_POLL_AUTH_TYPE": "basic", "SOURCE_HTTP_POLL_AUTH_USERNAME": "ann", "SOURCE_HTTP_POLL_AUTH_PASSWORD": "s3cret",
			}).WaitClean()
			equal(t, "the bodies", bodies(endpoint.Accepted()), []string{"1"})
			equal(t, "the credentials", polled.Requests()[0].Header.Get("Authorization"), basic("ann:s3cret"))
		})
	}
}

func TestPollTimesOutAndCanBeUnconditional(t *testing.T) {
	polled, endpoint, start := newPoll(t)
	polled.Answer(func(request *rig.Request) rig.Reply {
		if request.Number == 1 {
			return request.Hold(nil)
		}
		return rig.Reply{Status: 200, Body: []byte("1"), Header: http.Header{"Etag": {`"v1"`}}}
	})
	worker := start(rig.Env{"SOURCE_HTTP_POLL_TIMEOUT_MS": "300", "SOURCE_HTTP_POLL_CONDITIONAL_ENABLE": "false"})
	rig.Await(t, "two responses", func() bool { return endpoint.Received() >= 2 })
	worker.Stop()
	contains(t, worker.Output(), "300ms")
	for _, poll := range polled.Requests() {
		equal(t, "the condition", poll.Header.Get("If-None-Match"), "")
	}
}

func TestInboundFormatSettingsReachTheDecoder(t *testing.T) {
	t.Parallel()
	for body, env := range map[string]rig.Env{
		"5\n":        {"SOURCE_HTTP_FORMAT": "csv", "SOURCE_HTTP_CSV_HEADER_ENABLE": "false", "SOURCE_HTTP_FIELDS": `[{"name":"n","type":"int32"}]`},
		"n\t\n5\t\n": {"SOURCE_HTTP_FORMAT": "csv", "SOURCE_HTTP_CSV_DELIMITER": "Tab", "SOURCE_HTTP_FIELDS": `[{"name":"n","type":"int32"}]`},
		"\x0a":       {"SOURCE_HTTP_FORMAT": "avro", "SOURCE_HTTP_AVRO_SCHEMA": `{"type":"record","name":"R","fields":[{"name":"n","type":"long"}]}`},
	} {
		endpoint := rig.NewEndpoint(t)
		_, address := startWebhook(t, env, toEndpoint(endpoint))
		post(address, body).is(t, 200)
		equal(t, "the bodies", bodies(endpoint.Accepted()), []string{`{"n":5}`})
	}
}
