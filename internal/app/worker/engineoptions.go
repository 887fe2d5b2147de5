package worker

import (
	"math/rand/v2"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/app/route"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/policy"
)

func (r *Route) engineOptions() delivery.Options {
	s, out := r.Settings, r.Output
	return delivery.Options{
		Senders: out.senders, Ordering: delivery.Ordering(s.HTTP.Ordering), Batch: out.Batch, Policy: route.PolicyOf(s),
		Backoff: backoffOf(s), Destinations: r.destinations(), RateLimit: s.HTTP.RateLimit,
		BufferBytes: s.Application.BufferBytes, DrainBudget: s.Application.DrainBudget(), Names: s.NameOf,
	}
}

func backoffOf(s *config.Settings) policy.Backoff {
	r := s.Retry
	backoff := policy.Backoff{Growth: policy.Growth(r.Backoff), Initial: r.Initial.Duration(), Max: r.Max.Duration(), Rate: r.Rate}
	if r.Jitter {
		backoff.Jitter = rand.Float64
	}
	return backoff
}

// initialAutoConnections is where SINK_HTTP_MAX_CONNECTIONS=auto starts.
const initialAutoConnections = 10

// destinations returns the settings that every sink's destinations have.
func (r *Route) destinations() delivery.Destinations {
	s, out := r.Settings, r.Output
	// A proxy passes every response on to its caller, who decides whether to send more.
	d := delivery.Destinations{
		Routing: r.Routing,
		Settings: gate.Settings{
			Breaker: s.HTTP.Breaker && !s.IsProxy(), Hold: s.HTTP.BreakerHold.Duration(), Adaptive: s.HTTP.Adaptive && !s.IsProxy(),
			TriesEachRecord: s.Pipeline.Source == "http",
		},
	}
	if root := r.Receiver.Root; root != nil {
		d.Name = root.Host
	}
	if s.HTTP.Connections.IsAuto && s.SinksToHTTP() {
		d.InitialConnections = initialAutoConnections
	}
	if out.Destinations != nil {
		d.Directory = out.Destinations.Directory()
	}
	return d
}
