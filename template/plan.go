package template

import (
	"fmt"
	"slices"

	"github.com/firehose/firehose/record"
)

// Plan renders records as requests. It is safe for concurrent use. The zero Plan
// renders an empty request.
type Plan struct {
	target target
	// tombstone is the target for records with a nil value. It is nil unless
	// Spec.Tombstones is set.
	tombstone *tombstoneTarget

	key   text
	body  bodyFunc
	casts []cast

	csvHeader   []byte
	nestedDates bool
	warnings    []string
}

// A target holds the templates for a request's destination, URL and headers.
type target struct {
	destination text
	url         urlTemplate
	headers     headerTemplate
}

// A bodyFunc appends the body of the record being rendered.
type bodyFunc func(r *renderState, dst []byte) []byte

// Request is the result of rendering a record. The zero Request is ready for use.
// Reuse it for the next record, to avoid allocating its buffers again.
type Request struct {
	// Destination names the receiver: it is Spec.Destination, or else the URL's host if a
	// field can choose that. It is empty if there is only one receiver. It is also set after
	// an error in a later part of the request.
	Destination []byte
	// URL is the complete, escaped URL. It is empty if the URL is the same for every
	// record: see Plan.Constant.
	URL []byte
	// Headers holds the headers that depend on the record, as "Name:value\n" lines.
	Headers []byte
	Key     []byte
	// Body is the body for this one record. The sink adds any array around it.
	Body []byte

	state renderState
}

// Render overwrites out with the request for r. Concurrent calls are safe if each
// has its own out. An error either wraps record.ErrUnavailable, or is a
// *record.Failure whose text contains no data from the record.
func (p *Plan) Render(r *record.Record, out *Request) error {
	state := &out.state
	state.begin(r)
	target, bodiless := &p.target, r.Value == nil && p.tombstone != nil
	if bodiless {
		target, state.err = &p.tombstone.target, p.tombstone.err
	}
	out.Destination = target.appendDestination(state, out.Destination[:0])
	out.URL = target.url.append(state, out.URL[:0])
	if target.destination == nil && target.url.hosts != nil && state.err == nil {
		out.Destination = appendHost(out.Destination, out.URL)
	}
	out.Headers = target.headers.append(state, out.Headers[:0])
	out.Key = p.key.append(state, out.Key[:0], appendVerbatim)
	out.Body = out.Body[:0]
	if bodiless {
		p.tombstone.check(state)
	} else if p.body != nil {
		out.Body = p.body(state, out.Body)
		for i := 0; i < len(p.casts) && state.err == nil; i++ {
			out.Body = p.casts[i].apply(state, out.Body)
		}
	}
	return state.end()
}

// NoDestination is the name of the destination of a record for which Spec.Destination gives no text.
const NoDestination = "(none)"

// maxDestinationBytes limits a destination's name, which stays in memory and appears in logs and metrics.
const maxDestinationBytes = 256

func (t *target) appendDestination(r *renderState, dst []byte) []byte {
	if t.destination == nil {
		return dst
	}
	if dst = t.destination.append(r, dst, appendVerbatim); len(dst) > maxDestinationBytes {
		r.invalid("the name of the record's destination is longer than %d bytes", maxDestinationBytes)
	}
	switch {
	case r.err != nil:
		return dst[:0]
	case len(dst) == 0:
		return append(dst, NoDestination...)
	}
	return dst
}

// Constant returns the URL, or "" if it varies, and the headers that never vary.
func (p *Plan) Constant() (url string, headers []Pair) {
	return p.target.url.constant, slices.Clone(p.target.headers.constant)
}

// CSVHeader returns the header line of FormatCSV, without a line end.
func (p *Plan) CSVHeader() []byte { return slices.Clone(p.csvHeader) }

// NestedDates reports whether Spec.RootDatesOnly makes a difference to this schema.
func (p *Plan) NestedDates() bool { return p.nestedDates }

// Warnings describes the settings that are valid, but will be ignored or are probably mistakes.
func (p *Plan) Warnings() []string { return slices.Clone(p.warnings) }

// A compiler collects all the problems in a spec, and does not stop at the first.
type compiler struct {
	spec Spec
	in   Input
	// schemaless skips every check that depends on the field in.
	schemaless bool
	// tombstone is true while the target for tombstones is compiled. Fields of the value
	// are then read from the key.
	tombstone bool

	needs                Needs
	dynamic, choosesHost bool
	problems             []error
	warnings             []string
}

func (c *compiler) plan() *Plan {
	p := &Plan{target: c.target()}
	c.dynamic = p.target.url.varies() || len(p.target.headers.varying) > 0
	if c.spec.Key != "" {
		p.key = c.pathOrText(c.spec.Key, usage{setting: "SINK_KAFKA_KEY"})
	}
	c.body(p)
	p.casts = c.casts()
	// If there are problems already, compiling the target again would only repeat them.
	if c.spec.Tombstones && len(c.problems) == 0 {
		p.tombstone = c.tombstoneTarget()
	}
	p.warnings = c.warnings
	return p
}

func (c *compiler) target() target {
	headers, query := c.parameters()
	t := target{url: c.url(query), headers: c.headers(headers)}
	if c.spec.Destination != "" {
		t.destination = c.pathOrText(c.spec.Destination, usage{setting: c.setting("DESTINATION")})
	}
	return t
}

// setting returns the full name of a setting of the HTTP sink.
func (c *compiler) setting(name string) string {
	if c.spec.V2 {
		return "SINK_HTTPV2_" + name
	}
	return "SINK_HTTP_" + name
}

func (c *compiler) problem(setting, format string, args ...any) {
	if c.tombstone {
		setting = c.setting("TOMBSTONE") + ": a tombstone has only its key, for " + setting
	}
	problem := fmt.Errorf("%s: %s", setting, fmt.Sprintf(format, args...))
	if !slices.ContainsFunc(c.problems, func(known error) bool { return known.Error() == problem.Error() }) {
		c.problems = append(c.problems, problem)
	}
}

func (c *compiler) warn(setting, format string, args ...any) {
	if warning := setting + ": " + fmt.Sprintf(format, args...); !slices.Contains(c.warnings, warning) {
		c.warnings = append(c.warnings, warning)
	}
}
