package worker

import (
	"regexp"
	"strings"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/template"
)

// initialAutoConnections is where SINK_HTTP_MAX_CONNECTIONS=auto starts.
const initialAutoConnections = 10

// destinationsOf returns the settings that every sink's destinations have.
func destinationsOf(s *config.Settings, out output) delivery.Destinations {
	// A proxy passes every response on to its caller, who decides whether to send more.
	isProxy := s.Pipeline.Source == "http" && s.Inbound.Reply == "sink"
	d := delivery.Destinations{
		Routing: out.routing, Name: out.name,
		Breaker: s.HTTP.Breaker && !isProxy, Hold: s.HTTP.BreakerHold.Duration(), Adaptive: s.HTTP.Adaptive && !isProxy,
	}
	if s.HTTP.Connections.IsAuto && s.SinksToHTTP() {
		d.InitialConnections = initialAutoConnections
	}
	if out.destinations != nil {
		d.Limits = out.destinations.limits
	}
	return d
}

func routingOf(spec template.Spec) delivery.Routing {
	switch {
	case spec.Destination != "":
		return delivery.OrderWithinDestinations
	case spec.HasSeveralHosts():
		return delivery.OrderAcrossDestinations
	}
	return delivery.OneDestination
}

// untransformedPath matches the start of a path that a jq program cannot affect.
var untransformedPath = regexp.MustCompile(`\$\._(input|envelope|key|headers|topic|partition)_\b`)

// destinationReadsOutput reports whether a record's destination may depend on its jq program.
func destinationReadsOutput(s *config.Settings, routing delivery.Routing) bool {
	text := s.HTTP.Destination
	readsOnlyInput := untransformedPath.MatchString(text) && !strings.Contains(untransformedPath.ReplaceAllString(text, ""), "$")
	return s.Transforms() && routing != delivery.OneDestination && !readsOnlyInput
}
