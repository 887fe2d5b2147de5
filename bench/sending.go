package main

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/firehose/firehose/internal/testing/rig"
)

// sendingCount is the backlog of the parts in this file, which all send a request for each record.
const sendingCount = 60_000

func newSendingFixture(t rig.T) *fixture {
	f := newFixture(t, 8, usualItems)
	f.produce(sendingCount, sendingCount/10)
	return f
}

// versions compares the default against a server that offers HTTP/2 with the same worker told to use HTTP/1.1.
func versions(t rig.T) {
	f := newSendingFixture(t)
	f.use(offersHTTP2)
	with := func(version string) func() usage {
		return f.runs("", single, sendingCount, rig.Env{"SINK_HTTP_VERSION": version})
	}
	runs := inTurn(pair.cpuRatio, 1.1, with("auto"), with("1.1"))
	auto, tuned := runs.measured, runs.reference
	report(fmt.Sprintf("a server that offers HTTP/2: %.1f µs a record by default, %.2f times the %.1f with version 1.1; %.1f with version 2",
		auto.cpu, auto.cpu/tuned.cpu, tuned.cpu, with("2")().cpu), "the same, within a tenth", auto.cpu <= 1.1*tuned.cpu)
}

// oauth2 measures what refusals add to the CPU time, with a token that must be masked in each answer and without one.
func oauth2(t rig.T) {
	f, issuer := newSendingFixture(t), rig.NewEndpoint(t)
	token := "ey"
	for len(token) < 1000 {
		token += rand.Text()
	}
	issuer.Answer(func(*rig.Request) rig.Reply {
		return rig.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: fmt.Appendf(nil, `{"access_token":%q,"expires_in":3600}`, token)}
	})
	refusal := rig.Reply{Status: http.StatusUnprocessableEntity, Body: []byte(`{"type":"https://api.example.com/problems/validation","title":"The order is not valid.",` +
		`"status":422,"detail":"The customer's account does not allow deliveries to this address.","errors":[{"pointer":"/city","code":"not_served"}]}`)}
	var refusesHalf atomic.Bool
	f.answer(func(request *rig.Request) rig.Reply {
		if refusesHalf.Load() && request.Number%2 == 0 {
			f.arrived.Add(1)
			return refusal
		}
		return rig.OK
	})
	measure := func(login rig.Env) pair {
		// The refused records are dropped, because a DLQ's cost would hide the difference.
		env := rig.Merge(login, rig.Env{"SINK_HTTP_RETRY_STATUS_CODE_RANGES": "500-599"})
		run := func(refuses bool) usage {
			refusesHalf.Store(refuses)
			return f.run("", single, sendingCount, env)
		}
		return pair{run(true), run(false)}
	}
	login := rig.Env{
		"SINK_HTTP_OAUTH2_ENABLE": "true", "SINK_HTTP_OAUTH2_ACCESS_TOKEN_URL": issuer.URL, "SINK_HTTP_OAUTH2_CLIENT_NAME": "bench", "SINK_HTTP_OAUTH2_CLIENT_SECRET": rand.Text(),
	}
	const limit = 1.1
	runs, ratio := medianRound(limit, func() ([2]pair, float64) {
		without, with := measure(nil), measure(login)
		return [2]pair{without, with}, with.cpuRatio() / without.cpuRatio()
	})
	without, with := runs[0], runs[1]
	report(fmt.Sprintf("half of the records refused: %.1f µs a record, %.2f times the %.1f with none refused; with OAuth2, %.1f µs, %.2f times %.1f",
		without.measured.cpu, without.cpuRatio(), without.reference.cpu, with.measured.cpu, with.cpuRatio(), with.reference.cpu),
		"no more than without, within a tenth", ratio <= limit)
}

// responses compares the rate of a worker that stores each response with that of one that stores none.
func responses(t rig.T) {
	f := newSendingFixture(t)
	f.answer(func(*rig.Request) rig.Reply {
		return rig.Reply{Status: http.StatusOK, Body: []byte(`{"id":"rcpt_8f14e45fceea167a","state":"received","links":{"self":"/receipts/8f14e45fceea167a"}}`)}
	})
	runs := inTurn(pair.rateRatio, 0.7, func() usage {
		topic := fmt.Sprint("responses", f.groups)
		f.kafka.CreateTopic(topic, f.partitions, nil)
		return f.run("", single, sendingCount, rig.Env{"RESPONSE_KAFKA_TOPIC": topic})
	}, f.runs("", single, sendingCount, nil))
	with, without := runs.measured, runs.reference
	report(fmt.Sprintf("a response topic: %.0f records a second, %.0f%% of the %.0f without one; %.1f µs a record against %.1f, in %d MiB",
		with.rate, 100*with.rate/without.rate, without.rate, with.cpu, without.cpu, with.mib), "70%, in 128 MiB", with.rate >= 0.7*without.rate && with.mib <= 128)
}
