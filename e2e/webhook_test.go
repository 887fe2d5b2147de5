package e2e

import (
	"compress/gzip"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
	"github.com/firehose/firehose/internal/testing/testcert"
)

var webhookSource = rig.Env{"SOURCE_TYPE": "http", "SOURCE_HTTP_ADDRESS": "127.0.0.1:0"}

// startWebhook starts a worker whose source is a webhook, and returns the worker and the webhook's URL.
func startWebhook(t *testing.T, envs ...rig.Env) (*rig.Worker, string) {
	t.Helper()
	worker := rig.Start(t, rig.Command{Env: rig.Merge(append([]rig.Env{webhookSource}, envs...)...)})
	return worker, "http://" + worker.Address("webhook listening")
}

func toEndpoint(endpoint *rig.Endpoint) rig.Env {
	return rig.Env{"SINK_TYPE": "http", "SINK_HTTP_SERVICE_URL": endpoint.URL + "/in"}
}

func toKafka(kafka *rig.Kafka) rig.Env {
	return rig.Env{"SINK_TYPE": "kafka", "SINK_KAFKA_BROKERS": kafka.Brokers, "SINK_KAFKA_TOPIC": kafka.Topic}
}

// newWebhookToEndpoint marks the test as parallel, and starts a webhook that delivers to a new endpoint.
func newWebhookToEndpoint(t *testing.T, envs ...rig.Env) (*rig.Worker, string, *rig.Endpoint) {
	t.Helper()
	t.Parallel()
	endpoint := rig.NewEndpoint(t)
	worker, url := startWebhook(t, append([]rig.Env{toEndpoint(endpoint)}, envs...)...)
	return worker, url, endpoint
}

// postLater sends a request in the background.
func postLater(url, body string) <-chan httpResult {
	answered := make(chan httpResult, 1)
	go func() { answered <- post(url, body) }()
	return answered
}

func TestWebhookRefusesWithTheCause(t *testing.T) {
	_, url, endpoint := newWebhookToEndpoint(t, rig.Env{
		"SOURCE_HTTP_PATH": "/a, /b/*", "SOURCE_HTTP_METHODS": "post,put", "SOURCE_HTTP_MAX_BODY_BYTES": "10000",
		"SOURCE_HTTP_FRAMING": "newline", "SOURCE_HTTP_MAX_RECORDS": "3", "SOURCE_HTTP_EMPTY_BODY": "reject",
	})
	post(url+"/c", "1").is(t, 404, "SOURCE_HTTP_PATH")
	equal(t, "Allow", call(plainClient, "GET", url+"/a", "").is(t, 405).header.Get("Allow"), "POST, PUT")
	url += "/b/c"
	post(url, "").is(t, 400, "SOURCE_HTTP_EMPTY_BODY")
	post(url, "1\n{\"a\":\n3").is(t, 400, "line 2")
	post(url, strings.Repeat("[", 4000)+strings.Repeat("]", 4000)).is(t, 400, "deep")
	post(url, "1\n2\n3\n4").is(t, 413, "SOURCE_HTTP_MAX_RECORDS")
	post(url, strings.Repeat("1", 10001)).is(t, 413, "SOURCE_HTTP_MAX_BODY_BYTES")
	post(url, compressed(t, strings.Repeat("1", 1<<20), gzip.NewWriter), "Content-Encoding", "gzip").is(t, 413, "decompressed")
	post(url, "1", "Content-Encoding", "gzip").is(t, 400, "not gzip")
	post(url, "1", "Content-Encoding", "br").is(t, 415)
	equal(t, "requests", endpoint.Received(), 0)

	post(url, compressed(t, "\uFEFF1\r\n\r\n2", gzip.NewWriter), "Content-Encoding", "GZIP", "Content-Type", "application/x-www-form-urlencoded").is(t, 200)
	equal(t, "the bodies", bodies(endpoint.Accepted()), []string{"1", "2"})
}

func TestWebhookCredentialsAreCheckedAndNotPassedOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		env                  rig.Env
		header, wrong, right string
	}{
		"header": {rig.Env{"SOURCE_HTTP_AUTH_HEADER": "x-secret", "SOURCE_HTTP_AUTH_TOKEN": "s3cret"}, "X-Secret", "s3cre", "s3cret"},
		"bearer": {rig.Env{"SOURCE_HTTP_AUTH_TOKEN": "s3cret"}, "Authorization", "s3cret", "bearer s3cret"},
		"basic":  {rig.Env{"SOURCE_HTTP_AUTH_USERNAME": "ann", "SOURCE_HTTP_AUTH_PASSWORD": "s3cret"}, "Authorization", basic("bob:s3cret"), basic("ann:s3cret")},
	} {
		t.Run(name, func(t *testing.T) {
			_, url, endpoint := newWebhookToEndpoint(t, c.env, rig.Env{"SINK_HTTP_FORWARD_HEADERS": "*"})
			post(url, "1").is(t, 401)
			post(url, "2", c.header, c.wrong).is(t, 401)
			post(url, "3", c.header, c.right, "X-Event", "push").is(t, 200)
			equal(t, "the bodies", bodies(endpoint.Requests()), []string{"3"})
			header := endpoint.Requests()[0].Header
			equal(t, "the headers", []string{header.Get("X-Event"), header.Get(c.header)}, []string{"push", ""})
		})
	}
}

func TestWebhookRequiresAClientCertificate(t *testing.T) {
	ca := testcert.New(t)
	cert, key, _ := ca.Issue(t, "worker")
	_, _, caller := ca.Issue(t, "caller")
	_, url, endpoint := newWebhookToEndpoint(t, rig.Env{"SOURCE_HTTP_TLS_CERT": cert, "SOURCE_HTTP_TLS_KEY": key, "SOURCE_HTTP_TLS_CLIENT_CA": ca.Path})
	with := func(certificates ...tls.Certificate) httpResult {
		transport := &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: ca.Pool, Certificates: certificates}}
		defer transport.CloseIdleConnections()
		return call(&http.Client{Transport: transport, Timeout: rig.WaitTimeout}, "POST", strings.Replace(url, "http", "https", 1), "1")
	}
	with().is(t, 0)
	with(caller).is(t, 200)
	equal(t, "requests", endpoint.Received(), 1)
}

func TestWebhookRoutesShareAPort(t *testing.T) {
	r := newRig(t)
	_, url := startWebhook(t, toKafka(r.Kafka), rig.Env{
		"SOURCE_HTTP_ROUTES":      "orders, github",
		"ORDERS_SOURCE_HTTP_PATH": "/orders", "ORDERS_SINK_KAFKA_KEY": "{$.order_id}", "ORDERS_SINK_KAFKA_DATA_FORMAT": "proto",
		"ORDERS_INPUT_SCHEMA_PROTO_CLASS": "shop.v1.Order", "ORDERS_INPUT_SCHEMA_PROTO_PATH": rig.Path(t, "testdata/schema/shop"),
		"GITHUB_SOURCE_HTTP_PATH": "/github", "GITHUB_SINK_TYPE": "http", "GITHUB_SINK_HTTP_SERVICE_URL": r.Endpoint.URL,
	})
	post(url+"/orders?a=b", `{"order_id":"A","customerId":7}`, "X-Event", "made", "http_path", "/forged").is(t, 200)
	post(url+"/orders", `{"order_id":"B","colour":1}`).is(t, 400, "colour")
	post(url+"/github", `{"ref":"main"}`).is(t, 200)
	equal(t, "the bodies", bodies(r.Endpoint.Accepted()), []string{`{"ref":"main"}`})
	records := r.Kafka.Read(r.Kafka.Topic)
	equal(t, "the values", valuesOf(records), []string{"\x0a\x01A\x10\x07"})
	equal(t, "the key", string(records[0].Key), "A")
	for name, want := range map[string]string{"X-Event": "made", "http_method": "POST", "http_path": "/orders", "http_query": "a=b", "http_version": "HTTP/1.1"} {
		equal(t, name, headerOf(records[0], name), want)
	}
}

func TestTakenPortFailsAtStart(t *testing.T) {
	_, url, endpoint := newWebhookToEndpoint(t)
	second := rig.Start(t, rig.Command{Env: rig.Merge(webhookSource, toEndpoint(endpoint), rig.Env{"SOURCE_HTTP_ADDRESS": strings.TrimPrefix(url, "http://")})})
	exitsWith(t, second, 1, "SOURCE_HTTP_ADDRESS", "in use")
}

func TestAckIsOnlyForWhatIsSettled(t *testing.T) {
	worker, url, endpoint := newWebhookToEndpoint(t, retryOnly5xx, longTimeouts, rig.Env{"SOURCE_HTTP_SUCCESS_STATUS": "204"})
	endpoint.Answer(inSequence(rig.Reply{Status: http.StatusNotFound, Body: []byte("internal detail")}, rig.Unavailable, rig.Unavailable, rig.OK))
	lacks(t, post(url, "1").is(t, 502, "status 404").body, "internal detail")
	post(url, "2").is(t, 204)
	equal(t, "the bodies at the time of the ack", bodies(endpoint.Accepted()), []string{"2"})
	worker.Stop()
	equal(t, "the requests", bodies(endpoint.Requests()), []string{"1", "2", "2", "2"})
}

func TestAcceptAnswersBeforeDeliveryAndDeliversAtAStop(t *testing.T) {
	worker, url, endpoint := newWebhookToEndpoint(t, rig.Env{"SOURCE_HTTP_REPLY": "accept"})
	release := make(chan struct{})
	endpoint.Answer(func(request *rig.Request) rig.Reply { return request.Hold(release) })
	post(url, "1").is(t, 202)
	worker.Signal(syscall.SIGTERM)
	worker.AwaitOutput(`"stopping"`)
	close(release)
	equal(t, "delivered", worker.WaitClean().Delivered, 1)
}

func TestOverloadGets429AndAStopFinishesRequestsInFlight(t *testing.T) {
	worker, url, endpoint := newWebhookToEndpoint(t, rig.Env{"SOURCE_HTTP_MAX_CONCURRENT_REQUESTS": "1", "SOURCE_HTTP_BUFFER_SIZE": "1"})
	release := make(chan struct{})
	endpoint.Answer(func(request *rig.Request) rig.Reply { return request.Hold(release) })
	inFlight := postLater(url, "1")
	rig.Await(t, "the first request", func() bool { return endpoint.Received() == 1 })
	refused, waiting := postLater(url, "2"), postLater(url, "3")
	var first httpResult
	select {
	case first = <-refused:
	case first = <-waiting:
		waiting = refused
	}
	equal(t, "Retry-After", first.is(t, 429).header.Get("Retry-After"), "1")
	worker.Signal(syscall.SIGTERM)
	(<-waiting).is(t, 503, "stopping")
	close(release)
	(<-inFlight).is(t, 200)
	equal(t, "the balance", worker.WaitClean(), rig.Balance{Consumed: 1, Delivered: 1})
}

func TestBadDataPolicies(t *testing.T) {
	t.Parallel()
	for policy, c := range map[string]struct {
		status, letters int
		delivered       []string
	}{
		"reject": {400, 0, nil},
		"drop":   {200, 0, []string{`{"n":1}`, `{"n":3}`}},
		"dlq":    {200, 1, []string{`{"n":1}`, `{"n":3}`}},
		"fail":   {500, 0, nil},
	} {
		t.Run(policy, func(t *testing.T) {
			dlq := newFileDLQ(t)
			worker, url, endpoint := newWebhookToEndpoint(t, dlq.env, rig.Env{
				"SOURCE_HTTP_BAD_DATA": policy, "SOURCE_HTTP_FRAMING": "array", "SOURCE_HTTP_FIELDS": `[{"name":"n","type":"int32"}]`,
			})
			post(url, `[{"n":1},{"n":"two"},{"n":3}]`).is(t, c.status)
			equal(t, "the bodies", bodies(endpoint.Requests()), c.delivered)
			equal(t, "dead letters", len(dlq.letters()), c.letters)
			if policy == "fail" {
				exitsWith(t, worker, 1, "record 2")
			}
		})
	}
}

func TestEchoAnswersWithTheMessage(t *testing.T) {
	t.Parallel()
	_, url := startWebhook(t, rig.Env{"SOURCE_HTTP_REPLY": "echo"})
	got := post(url, `{"a": 1}`, "X-Event", "push", "Cookie", "s3cret").is(t, 200)
	equal(t, "the answer", []string{got.body, got.header.Get("X-Event"), got.header.Get("Cookie")}, []string{`{"a": 1}`, "push", ""})
}

func TestProxyForwardsRequestAndResponseAndUsesOnlyItsOwnHost(t *testing.T) {
	_, url, endpoint := newWebhookToEndpoint(t, rig.Env{
		"SOURCE_HTTP_REPLY": "sink", "SOURCE_HTTP_METHODS": "*", "SINK_HTTP_FORWARD_TARGET_ENABLE": "true", "SINK_HTTP_FORWARD_HEADERS": "*",
	})
	endpoint.Answer(always(rig.Reply{
		Status: http.StatusServiceUnavailable, Body: []byte(compressed(t, "later", gzip.NewWriter)),
		Header: http.Header{"X-Reason": {"busy"}, "Content-Encoding": {"gzip"}, "Keep-Alive": {"timeout=5"}},
	}))
	got := call(plainClient, "PATCH", url+"/a%2Fb/c?q=1+2", "text", "Content-Type", "text/plain", "Connection", "X-Hop", "X-Hop", "1").is(t, 503)
	equal(t, "the answer", []string{got.body, got.header.Get("X-Reason"), got.header.Get("Content-Encoding"), got.header.Get("Keep-Alive")}, []string{"later", "busy", "", ""})
	equal(t, "requests", endpoint.Received(), 1)
	sent := endpoint.Requests()[0]
	equal(t, "the request", []string{sent.Method, sent.Target, string(sent.Body), sent.Header.Get("Content-Type"), sent.Header.Get("X-Hop")},
		[]string{"PATCH", "/in/a%2Fb/c?q=1+2", "text", "text/plain", ""})

	other := rig.NewEndpoint(t)
	otherHost := strings.TrimPrefix(other.URL, "http://")
	call(plainClient, "GET", url+"//"+otherHost+"/x", "").is(t, 503)
	call(plainClient, "GET", url+"/@"+otherHost, "").is(t, 503)
	call(plainClient, "GET", url+"/%2e%2e/admin", "").is(t, 400)
	equal(t, "requests here and elsewhere", []int{endpoint.Received(), other.Received()}, []int{3, 0})
}

// webhookLoad posts unique bodies from 16 concurrent callers, and records the bodies that get a 2xx.
type webhookLoad struct {
	mu       sync.Mutex
	acked    []string
	failures int
	stop     func()
}

func startWebhookLoad(t *testing.T, url string) *webhookLoad {
	l, stopped := &webhookLoad{}, make(chan struct{})
	var callers sync.WaitGroup
	for caller := range 16 {
		callers.Go(func() {
			for n := range 100_000 {
				select {
				case <-stopped:
					return
				default:
				}
				body := fmt.Sprintf("[%d,%d]", caller, n)
				status := post(url, body).status
				l.mu.Lock()
				if status/100 == 2 {
					l.acked = append(l.acked, body)
				} else {
					l.failures++
				}
				l.mu.Unlock()
			}
		})
	}
	l.stop = sync.OnceFunc(func() {
		close(stopped)
		callers.Wait()
	})
	t.Cleanup(l.stop)
	return l
}

// await waits until acks more requests have got a 2xx, and failures more requests have not.
func (l *webhookLoad) await(t *testing.T, acks, failures int) {
	t.Helper()
	l.mu.Lock()
	acks, failures = acks+len(l.acked), failures+l.failures
	l.mu.Unlock()
	rig.Await(t, "answers", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.acked) >= acks && l.failures >= failures
	})
}

func (l *webhookLoad) check(t *testing.T, kafka *rig.Kafka) {
	t.Helper()
	l.stop()
	stored := slices.Sorted(slices.Values(valuesOf(kafka.Read(kafka.Topic))))
	for _, body := range l.acked {
		if _, found := slices.BinarySearch(stored, body); !found {
			t.Fatalf("%s got a 2xx, and is not among the topic's %d records", body, len(stored))
		}
	}
	t.Logf("%d requests got a 2xx and are in the topic; %d did not", len(l.acked), l.failures)
}

func TestKilledWebhookLosesNothingThatItAcked(t *testing.T) {
	t.Parallel()
	kafka := rig.NewKafka(t, rig.Config{Partitions: 3})
	worker, url := startWebhook(t, toKafka(kafka))
	l := startWebhookLoad(t, url)
	l.await(t, 2000, 0)
	worker.Kill()
	l.await(t, 0, 1)
	l.check(t, kafka)
}
