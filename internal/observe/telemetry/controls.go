package telemetry

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/firehose/firehose/internal/delivery"
)

// paused is the cause of records that wait for an operator's pause. It is also the worker's state then.
const paused = "paused"

// Causes returns every cause that a report can name.
func Causes() []Cause { return slices.Clone(causes) }

// Pause is an operator's pause.
type Pause struct {
	Route string `json:"route,omitempty"`
	// Destination is empty if all of the route's destinations are paused.
	Destination string    `json:"destination,omitempty"`
	Since       time.Time `json:"since"`
	// ResumePath is the path and query of the request that ends the pause.
	ResumePath string `json:"resume_path"`
}

// Subject names what is paused, for use in a sentence.
func (p Pause) Subject() string {
	subject := "all sending"
	if p.Destination != "" {
		subject = fmt.Sprintf("the destination %q", p.Destination)
	}
	if p.Route != "" {
		subject += " of the route " + p.Route
	}
	return subject
}

// controlPath returns the path and query of a request to the admin server. The parameters are
// given as name, value, name, value. Those with an empty value are left out.
func controlPath(path string, parameters ...string) string {
	for i, separator := 0, "?"; i < len(parameters); i += 2 {
		if value := parameters[i+1]; value != "" {
			path, separator = path+separator+parameters[i]+"="+url.QueryEscape(value), "&"
		}
	}
	return path
}

// skipPath returns "" for a record that cannot be skipped.
func skipPath(route RouteState, u *delivery.Unsettled) string {
	if !route.Engine.CanSkip || u.ToDLQ {
		return ""
	}
	var output string
	if u.Output.Count > 0 {
		output = strconv.Itoa(int(u.Output.Number))
	}
	return controlPath("/skip", "topic", u.Topic, "partition", strconv.Itoa(int(u.Partition)), "offset", strconv.FormatInt(u.Offset, 10),
		"output", output, "route", route.Name)
}

// addPauses lists a route's pauses. Each is a blocker even while no record waits, so that nobody overlooks it.
func (r *Report) addPauses(route RouteState, now time.Time) {
	for _, p := range route.Engine.Pauses {
		pause := Pause{
			Route: route.Name, Destination: textOf([]byte(p.Destination)), Since: p.Since,
			ResumePath: controlPath("/resume", "destination", p.Destination, "route", route.Name),
		}
		r.Pauses = append(r.Pauses, pause)
		r.Blockers = append(r.Blockers, pause.blocker(now))
		if p.Destination == "" {
			return // it covers the others, and its resume ends them too
		}
	}
}

func (p Pause) blocker(now time.Time) *Blocker {
	return &Blocker{
		Cause: paused, Since: p.Since, Destination: p.Destination,
		Sentence: fmt.Sprintf("An operator has paused %s %s.", p.Subject(), sinceText(p.Since, now)),
	}
}

// pauseBlocker returns the pause that a stream's oldest record in memory waits for, or nil. A
// failure from before the pause is not the cause, because the record is not being tried.
func pauseBlocker(route RouteState, oldest *delivery.Unsettled, now time.Time) *Blocker {
	if oldest == nil || oldest.ToDLQ || !oldest.Sent.IsZero() {
		return nil
	}
	for _, p := range route.Engine.Pauses {
		if p.Destination == "" || oldest.Destination != nil && p.Destination == oldest.Destination.Name {
			return Pause{Route: route.Name, Destination: textOf([]byte(p.Destination)), Since: p.Since}.blocker(now).withOffset(oldest.Offset)
		}
	}
	return nil
}
