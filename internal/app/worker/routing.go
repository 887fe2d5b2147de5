package worker

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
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
	case spec.ChoosesHost():
		return delivery.OrderAcrossDestinations
	}
	return delivery.OneDestination
}

// fingerprint is a hash of the settings that decide which key and destination a record has. A checkpoint
// is used only under the same fingerprint. So a setting that is missing here could make a restart skip
// records, and one that is here without need makes a restart repeat some after it has changed.
func fingerprint(s *config.Settings, routing delivery.Routing) uint64 {
	parts := []string{s.HTTP.Ordering}
	if routing == delivery.OrderWithinDestinations || routing == delivery.OrderAcrossDestinations && s.HTTP.Ordering == "none" {
		schema := s.Schema
		parts = append(parts, s.Pipeline.Sink, s.HTTP.Destination, s.HTTP.Tombstone, schema.DataType, schema.Class, schema.KeyClass, schema.ParserMode,
			fmt.Sprint(schema.Confluent.URL != "", s.V2.JSONStrings))
		if destinationReadsOutput(s, routing) {
			parts = append(parts, s.Transform.JQ)
		}
		if routing == delivery.OrderAcrossDestinations {
			parts = append(parts, s.HTTP.URL, fmt.Sprint(s.HTTP.EscapeURL))
		}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return binary.LittleEndian.Uint64(sum[:])
}

// untransformedPath matches the start of a path that a jq program cannot affect.
var untransformedPath = regexp.MustCompile(`\$\._(input|key|headers|topic|partition)_`)

// destinationReadsOutput reports whether a record's destination may depend on its jq program.
func destinationReadsOutput(s *config.Settings, routing delivery.Routing) bool {
	text := s.HTTP.Destination
	readsOnlyInput := untransformedPath.MatchString(text) && !strings.Contains(untransformedPath.ReplaceAllString(text, ""), "$")
	return s.Transforms() && routing != delivery.OneDestination && !readsOnlyInput
}
