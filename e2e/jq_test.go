package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

// throughJQ sends the outputs of a program that reads JSON values.
func throughJQ(program string) rig.Env {
	return rig.Env{"INPUT_SCHEMA_DATA_TYPE": "json", "SINK_HTTP_SERVICE_URL": "{{SINK}}/in", "TRANSFORM_JQ": program}
}

var protobufInput = rig.Env{"INPUT_SCHEMA_DATA_TYPE": "protobuf", "INPUT_SCHEMA_PROTO_CLASS": rig.OrderClass}

func TestJQReadsTheMessageAndItsMetadata(t *testing.T) {
	r := newRig(t)
	order := rig.Order(7, 1<<53+1, 0, "hello")
	order.Key, order.Headers = []byte("k"), []kgo.RecordHeader{{Key: "trace", Value: []byte("t-1")}}
	requests := deliver(r, []*kgo.Record{order, rig.Order(8, 1, 0, "skip"), {Key: []byte("gone")}}, throughJQ(
		`select(.note != "skip") | {next: (.customer_id + 1), gift, $key, $headers, at: [$topic, $partition, $offset], ms: ($timestamp | epoch_ms)}`),
		protobufInput, rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/{$._input_.note}/{$.next}", "SINK_HTTP_TOMBSTONE": "skip"})
	equal(t, "the requests", requestLines(requests), []string{fmt.Sprintf(
		`PUT /hello/9007199254740994 {"at":[%q,0,0],"gift":false,"headers":{"trace":"t-1"},"key":"k","ms":%d,"next":9007199254740994}`, r.Kafka.Topic, order.Timestamp.UnixMilli())})
}

func TestJQOutputsAreBodiesInEachFormat(t *testing.T) {
	for name, c := range map[string]struct {
		program string
		env     rig.Env
		want    []string
	}{
		"a template": {`{n: .[]}`, rig.Env{"SINK_HTTP_JSON_BODY_TEMPLATE": `{"of":"$._input_","n":"$.n"}`}, []string{`{"of":[1,2],"n":1}`, `{"of":[1,2],"n":2}`}},
		"a batch":    {`{n: .[]}`, rig.Env{"SINK_HTTP_BATCH_SIZE": "2", "SINK_HTTP_BATCH_DURATION": "1m"}, []string{`[{"n":1},{"n":2}]`}},
		"raw text":   {`"a \"\(.[0])\""`, rig.Env{"SINK_HTTP_DATA_FORMAT": "raw"}, []string{`a "1"`}},
		"csv":        {`{n: add}`, rig.Env{"SINK_HTTP_DATA_FORMAT": "csv", "SINK_HTTP_CSV_COLUMNS": "n", "SINK_HTTP_CSV_HEADER_ENABLE": "false"}, []string{"3\n"}},
		"httpv2":     {`{a: {n: add}}`, rig.Env{"SINK_TYPE": "httpv2", "SINK_HTTPV2_SERVICE_URL": "{{SINK}}/in"}, []string{`{"a":{"n":3}}`}},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, "the bodies", bodies(deliver(newRig(t), values("[1,2]"), throughJQ(c.program), c.env)), c.want)
		})
	}
}

func TestJQOutputsKeepTheirOrderAndHaveTheirOwnIDs(t *testing.T) {
	r := newRig(t)
	var count atomic.Int32
	r.Endpoint.Answer(func(*rig.Request) rig.Reply {
		if count.Add(1) == 2 {
			return rig.Unavailable
		}
		return rig.OK
	})
	deliver(r, values("[1,1,3]"), throughJQ(".[]"), rig.Env{"SINK_HTTP_ORDERING": "none", "SINK_HTTP_IDEMPOTENCY_HEADER": "Id"})
	equal(t, "the bodies", bodies(r.Endpoint.Requests()), []string{"1", "1", "1", "3"})
	ids := mapped(r.Endpoint.Requests(), func(r *rig.Request) string { return r.Header.Get("Id") })
	if ids[1] != ids[2] || len(slices.Compact(slices.Clone(ids))) != 3 {
		t.Errorf("the ids are %q, and only the retry's should repeat", ids)
	}
}

func TestAFailedProgramSendsNoneOfItsOutputs(t *testing.T) {
	r := newRig(t)
	dlq := newFileDLQ(t)
	r.Kafka.Produce(values(`["a",2]`, `["loop"]`, `["grow"]`, `["b",".."]`, `["c"]`)...)
	worker := r.Start(throughJQ(`.[] | if . == "loop" then until(false; .) elif . == "grow" then [repeat(. * 9999 | ., .) | .[1:] + "x"] else {id: ascii_downcase} end`),
		dlq.env, rig.Env{"SINK_HTTP_SERVICE_URL": "{{SINK}}/{$.id}"})
	r.Await("the records to settle", func() bool { return r.Kafka.Committed(0) == 5 })
	equal(t, "the requests", requestLines(r.Endpoint.Requests()), []string{`PUT /c {"id":"c"}`})
	letters := dlq.letters()
	equal(t, "the letters", mapped(letters, deadLetter.offsetAndType), []string{"0 INVALID_MESSAGE_ERROR", "1 INVALID_MESSAGE_ERROR", "2 INVALID_MESSAGE_ERROR", "3 INVALID_MESSAGE_ERROR"})
	equal(t, "the first letter's value", string(letters[0].Value), `["a",2]`)
	contains(t, letters[0].Error, "TRANSFORM_JQ: line 1, column ", "in `ascii_downcase`", "number (2)")
	contains(t, letters[1].Error, "more than a second")
	contains(t, letters[2].Error, "the program")
	contains(t, letters[3].Error, "output 2: ")
	worker.Stop()
}

func TestReplaySendsOnlyTheOutputThatFailed(t *testing.T) {
	for _, kind := range []string{"file", "kafka"} {
		t.Run(kind, func(t *testing.T) {
			r := newRig(t)
			dlq := newFileDLQ(t).env
			if kind == "kafka" {
				var topic string
				topic, dlq = kafkaDLQ(r)
				r.Kafka.CreateTopic(topic, 1, nil)
			}
			r.Endpoint.Answer(func(request *rig.Request) rig.Reply {
				if string(request.Body) == "2" {
					return rig.Reply{Status: http.StatusBadRequest}
				}
				return rig.OK
			})
			equal(t, "the first run", bodies(deliver(r, values("[1,2,3]"), throughJQ(".[]"), dlq, retryOnly5xx)), []string{"1", "3"})
			r.Endpoint.Answer(always(rig.OK))
			for _, program := range []string{".[]", ".[] * 10, 0"} {
				exitsWith(t, r.StartCommand(rig.Command{Args: []string{"replay", "--from-start"}, Env: rig.Merge(throughJQ(program), dlq)}), 0)
			}
			// With another number of outputs, all of them are sent.
			equal(t, "all runs", bodies(r.Endpoint.Accepted()), []string{"1", "3", "2", "10", "20", "30", "0"})
		})
	}
}

func TestJQFeedsTheKafkaAndLogSinks(t *testing.T) {
	r := newRig(t)
	out := r.Kafka.Topic + "-out"
	r.Kafka.CreateTopic(out, 1, nil)
	program := rig.Merge(protobufInput, rig.Env{"TRANSFORM_JQ": `{note: (.note, "more")}`})
	deliver(r, []*kgo.Record{rig.Order(1, 1, 0, "hello")}, program,
		rig.Env{"SINK_TYPE": "kafka", "SINK_KAFKA_BROKERS": r.Kafka.Brokers, "SINK_KAFKA_TOPIC": out, "SINK_KAFKA_KEY": "{$.note}"})
	equal(t, "the topic", mapped(r.Kafka.Read(out), func(r *kgo.Record) string { return string(r.Key) + " " + string(r.Value) }),
		[]string{`hello {"note":"hello"}`, `more {"note":"more"}`})
	exitsWith(t, r.Start(program, exitAtEnd, rig.Env{"SINK_TYPE": "log", "SOURCE_KAFKA_CONSUMER_GROUP_ID": r.Kafka.Group + "-log"}), 0, `"data":"{\"note\":\"more\"}"`)
}

func TestJQBehindAWebhook(t *testing.T) {
	t.Parallel()
	endpoint := rig.NewEndpoint(t)
	_, url := startWebhook(t, rig.Merge(toEndpoint(endpoint), rig.Env{"SOURCE_HTTP_FORMAT": "string", "TRANSFORM_JQ": `split(" ")[] | tonumber`}))
	post(url, "1 2").is(t, http.StatusOK)
	post(url, "3 x").is(t, http.StatusBadRequest, "in `tonumber`")
	equal(t, "the bodies", bodies(endpoint.Requests()), []string{"1", "2"})
	_, url = startWebhook(t, rig.Env{"SOURCE_HTTP_REPLY": "echo", "TRANSFORM_JQ": `{n: .n[]}`})
	post(url, `{"n":[1]}`).is(t, http.StatusOK, `{"n":1}`)
	post(url, `{"n":[1,2]}`).is(t, http.StatusBadRequest, "gives 2 outputs")
}

func TestAProgramAndATemplateAreReadAgainFromTheirFiles(t *testing.T) {
	markLong(t)
	r, folder := newRig(t), t.TempDir()
	worker := r.Start(throughJQ(""), protobufInput, rig.Env{
		"TRANSFORM_JQ_FILE":                 writeFile(t, folder, "a.jq", "\ufeff# one\r\n{n: 1}\r\n"),
		"SINK_HTTP_JSON_BODY_TEMPLATE_FILE": writeFile(t, folder, "a.json", `["$.n"]`),
	})
	for i, step := range []struct{ file, text, logged, want string }{
		{"", "", "partition assigned", "[1]"},
		{"a.jq", "{n: 2}", "TRANSFORM_JQ_FILE was read again", "[2]"},
		{"a.jq", "{n: ", "TRANSFORM_JQ_FILE cannot be used", "[2]"},
		{"a.json", `["$._input_.nothing"]`, "has no field nothing", "[2]"},
		{"a.json", `{"n":"$.n"}`, "TEMPLATE_FILE was read again", `{"n":2}`},
	} {
		if step.file != "" {
			writeFile(t, folder, step.file, step.text)
		}
		worker.AwaitOutput(step.logged)
		r.Kafka.Produce(orders(1)...)
		r.Await("a request", func() bool { return len(r.Endpoint.Requests()) > i })
		equal(t, "the body after "+step.logged, string(r.Endpoint.Requests()[i].Body), step.want)
	}
}

func TestAProgramThatChoosesDestinationsIsNotReadAgain(t *testing.T) {
	markLong(t)
	r, folder := newRig(t), t.TempDir()
	file := rig.Env{"TRANSFORM_JQ_FILE": writeFile(t, folder, "a.jq", `{to: "a"}`)}
	byOutput := r.Start(throughJQ(""), file, rig.Env{"SINK_HTTP_DESTINATION": "{$.to}"})
	byInput := r.Start(throughJQ(""), file, rig.Env{"SINK_HTTP_DESTINATION": "{$._input_.to}", "SOURCE_KAFKA_CONSUMER_GROUP_ID": r.Kafka.Group + "-2"})
	byOutput.AwaitOutput("partition assigned")
	byInput.AwaitOutput("partition assigned")
	writeFile(t, folder, "a.jq", `{to: "b"}`)
	byOutput.AwaitOutput("changes only when the worker is restarted")
	byInput.AwaitOutput("was read again")
}

func TestBadJQSettingsAreRefusedAtStart(t *testing.T) {
	r := newRig(t)
	for want, env := range map[string]rig.Env{
		"TRANSFORM_JQ: line 2, column 3: unexpected token": throughJQ(".a |\n  | .b"),
		"TRANSFORM_JQ: env cannot be used":                 throughJQ("env.HOME"),
		"the destination cannot use now":                   rig.Merge(throughJQ("{to: now}"), rig.Env{"SINK_HTTP_DESTINATION": "{$.to}"}),
		"is needed by TRANSFORM_JQ":                        rig.Merge(throughJQ("."), rig.Env{"INPUT_SCHEMA_DATA_TYPE": "protobuf"}),
		"TRANSFORM_JQ_FILE: open":                          rig.Merge(throughJQ(""), rig.Env{"TRANSFORM_JQ_FILE": t.TempDir() + "/none"}),
		"TRANSFORM_JG":                                     rig.Merge(throughJQ(""), rig.Env{"TRANSFORM_JG": "."}),
	} {
		worker := r.Start(env)
		exitsWith(t, worker, 2, want)
		equal(t, "how often the error is printed", strings.Count(worker.Output(), want), 1)
	}
}

func TestPreviewShowsTheProgramsInputAndOutputs(t *testing.T) {
	r := newRig(t)
	preview := func(record string, more rig.Env) *rig.Worker {
		return r.StartCommand(rig.Command{Args: []string{"preview", "--record", record}, Env: rig.Merge(throughJQ(`.[] | {n: (. + 1)}`), more)})
	}
	exitsWith(t, preview("[1, 2]", nil), 0, "#   input:  [1,2]\n#   output: {\"n\":2}\n#   output: {\"n\":3}\n", "offset 0, output 2 of 2\nPUT ")
	exitsWith(t, preview(`["a"]`, nil), 1, `#   input:  ["a"]`, "offset 0 cannot be sent", "line 1, column 12, in `. + 1`")
	// The topic does not exist, so a write would fail.
	exitsWith(t, preview("[1]", rig.Env{"SINK_TYPE": "kafka", "SINK_KAFKA_BROKERS": r.Kafka.Brokers, "SINK_KAFKA_TOPIC": "none"}), 0, `output: {"n":2}`)
}
