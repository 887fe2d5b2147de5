package route

import (
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/pipeline/templating"
	httpsink "github.com/firehose/firehose/sink/http"
	"github.com/firehose/firehose/template"
)

// Requests describes the requests that the settings ask for. It hides the differences between the
// sink types http and httpv2, so that one sink serves both.
type Requests struct {
	Spec        template.Spec
	Batches     bool
	framing     httpsink.Framing
	csvHeader   bool
	contentType string
	tombstones  httpsink.Tombstones
	Warnings    []string
}

// EveryEntry is the tenant of all records and all entries of a destinations file, if no template gives one.
const EveryEntry = "all"

func requestsOf(s *config.Settings) (Requests, error) {
	h := s.HTTP
	r := Requests{Spec: template.Spec{
		V2: s.Pipeline.Sink == "httpv2", URL: h.URL, Destination: h.Destination, RawURLFields: !h.EscapeURL, AllowedHosts: h.AllowedHosts, Headers: pairs(h.Headers),
		KeyMode: s.Schema.ParserMode == "key", Format: template.Format(h.Format), ParseOption: h.ParseOption, Typecast: h.Typecast,
		SimpleDates: h.SimpleDates, RootDatesOnly: h.DateScope == "root", CSVColumns: h.CSVColumns, PlainJSON: h.JSONStyle == "plain",
		Batch: h.BatchTemplate, DeleteURL: h.DeleteURL,
		Bulk: h.IsBulk(), BulkID: h.BulkIDTemplate(), BulkOmitsID: h.OmitsBulkID(), BulkIndex: h.BulkIndex, BulkVersion: h.BulkVersion,
		BulkCreates: h.BulkAction == "create", BulkUpdates: h.BulkAction == "update",
	}}
	r.Spec.Names = s.NameOf
	if s.Pipeline.Source == "file" {
		r.Spec.BulkOrigin = filepath.Clean(s.Pipeline.FilePath)
	}
	if h.Method == http.MethodPatch && !h.ForwardURL {
		r.Spec.Unavailable = templating.OmitUnavailable
	}
	if h.FieldChoosesMethod() {
		r.Spec.Method, r.Spec.BodilessDeletes = h.Method, !h.DeleteBody
	}
	if h.DestinationsFile != "" {
		r.Spec.URL = "http://destination.invalid" // each destination's own URL takes its place
		r.Spec.Destination, r.Spec.EventType = cmp.Or(h.Destination, EveryEntry), h.EventType
	}
	if r.Spec.V2 {
		r.applyV2(s)
	} else {
		r.applyV1(s)
	}
	err := r.chooseMode(s)
	r.chooseFraming(s)
	if r.Spec.PlainJSON && r.isEnvelope() {
		r.warn(s.Variable("SINK_HTTP_JSON_STYLE") + " does not change Java Firehose's envelopes; to send plain JSON, use the format message or a body template")
	}

	// The base64 envelope can represent a null value. So by default a tombstone is sent like any other
	// record, as long as no template reads a field of the value.
	needs := r.Spec.Facts().Needs
	sendsTombstones := r.isEnvelope() && r.Spec.Format == template.FormatProto && !needs.Value && !needs.Parameter
	if !sendsTombstones || s.IsSet("SINK_HTTP_TOMBSTONE") || h.Tombstone != "skip" {
		r.tombstones = httpsink.Tombstones(h.Tombstone)
	}
	if SendsDeletedRows(s) {
		r.tombstones = httpsink.SkipTombstones // only the one that repeats a delete event reaches the sink
	}
	r.Spec.Tombstones, r.Spec.ForwardsTarget = r.tombstones == httpsink.DeleteTombstones, h.ForwardURL
	// An id from the value is common in topics that have no tombstones, and the user has not asked for deletes.
	r.Spec.TombstonesAreUnlikely = h.IsBulk() && !s.IsSet("SINK_HTTP_TOMBSTONE")
	if h.Method == "DELETE" && !h.DeleteBody {
		r.framing = httpsink.NoBody
		r.Spec.Format, r.Spec.Body, r.Spec.Typecast = template.FormatNone, "", ""
	}
	return r, err
}

func pairs(headers config.Headers) (converted []template.Pair) {
	for _, h := range headers {
		converted = append(converted, template.Pair(h))
	}
	return converted
}

func (r *Requests) warn(warning string) { r.Warnings = append(r.Warnings, warning) }

func (r *Requests) applyV1(s *config.Settings) {
	spec, h := &r.Spec, s.HTTP
	if h.ParamSource == "message" || h.ParamSource == "key" {
		spec.ParameterSource, spec.ParametersInQuery, spec.ParameterMapping = h.ParamSource, h.ParamPlace == "query", s.Schema.Mapping
	}
	// Java Firehose silently ignores these combinations, and existing endpoints expect the base64 that
	// it sends. So do the same. A template is refused unless the user has chosen the format proto.
	switch {
	case spec.Format == template.FormatJSON && !HasValueSchema(s):
		spec.Format = template.FormatProto
		if h.Body == "" {
			r.warn("SINK_HTTP_DATA_FORMAT=json is ignored without INPUT_SCHEMA_PROTO_CLASS; records go as base64")
		}
	case spec.Format != template.FormatProto:
		spec.Body = h.Body
	}
}

func (r *Requests) applyV2(s *config.Settings) {
	spec, v2 := &r.Spec, s.V2
	spec.HeadersTemplate, spec.HeadersFromKey = v2.HeadersTemplate, v2.HeadersSource == "key"
	spec.QueryTemplate, spec.QueryFromKey = v2.QueryTemplate, v2.QuerySource == "key"
	spec.OmitDefaults, spec.JSONStrings = !v2.Defaults, v2.JSONStrings
	if v2.AddMetadata {
		for _, column := range v2.Metadata {
			name, kind, _ := strings.Cut(column, "=")
			spec.Metadata = append(spec.Metadata, template.Pair{Name: strings.TrimSpace(name), Value: strings.TrimSpace(kind)})
		}
	}
	// Settings that were converted from http may still have SINK_HTTP_DATA_FORMAT=proto or json.
	// httpv2 ignores those two values.
	isNonJavaFormat := spec.Format != template.FormatProto && spec.Format != template.FormatJSON
	switch {
	case isNonJavaFormat && !s.IsSet("SINK_HTTPV2_REQUEST_BODY_MODE"):
	case v2.BodyMode == "raw":
		spec.Format = template.FormatProto
	case v2.BodyMode == "templatized_json":
		spec.Format, spec.Body = template.FormatJSON, s.HTTP.Body
	default:
		spec.Format = template.Format(v2.BodyMode)
	}
}

// isEnvelope reports whether the body is one of Java Firehose's two envelopes, base64 or JSON.
func (r *Requests) isEnvelope() bool {
	return r.Spec.Body == "" && (r.Spec.Format == template.FormatProto || r.Spec.Format == template.FormatJSON)
}

func (r *Requests) chooseMode(s *config.Settings) error {
	spec := r.Spec
	batchSettings := []string{"SINK_HTTP_BATCH_FORMAT", "SINK_HTTP_BATCH_SIZE", "SINK_HTTP_BATCH_MAX_BYTES", "SINK_HTTP_BATCH_DURATION", "SINK_HTTP_BATCH_TEMPLATE"}
	switch s.HTTP.Mode {
	case "batch":
		r.Batches = true
	case "auto":
		javaWouldBatch := !spec.V2 && r.isEnvelope() && !spec.Facts().IsDynamic && spec.ParameterSource == ""
		// A response is most useful under the key of its one record.
		r.Batches = javaWouldBatch && !s.StoresResponses() || slices.ContainsFunc(batchSettings, s.IsSet)
	}
	mode := s.Variable("SINK_HTTP_REQUEST_MODE")
	switch {
	case spec.Format == template.FormatForm && (r.Batches || s.IsSet("SINK_HTTP_BATCH_FORMAT") || spec.Batch != ""):
		return fmt.Errorf("%s: a form holds one record, so it cannot be used with batches", s.Variable("SINK_HTTP_DATA_FORMAT"))
	case s.IsProxy():
		r.Batches = false
		if s.HTTP.Mode == "batch" {
			return fmt.Errorf("%s: SOURCE_HTTP_REPLY=sink needs a request for each record", mode)
		}
	case spec.V2 && s.HTTP.Mode == "batch" && spec.Facts().IsDynamic:
		return fmt.Errorf("%s: BATCH takes no fields in the URL, the headers or the query; use SINGLE", mode)
	}
	return nil
}

func (r *Requests) chooseFraming(s *config.Settings) {
	spec := &r.Spec
	r.contentType = "application/json; charset=UTF-8"
	switch {
	case spec.Body == "" && spec.Format == template.FormatCSV:
		r.framing, r.csvHeader, r.contentType = httpsink.Lines, s.HTTP.CSVHeader, "text/csv; charset=UTF-8"
	case spec.Format == template.FormatForm:
		r.contentType = "application/x-www-form-urlencoded"
	case s.HTTP.BatchFormat == "ndjson" || spec.Bulk:
		r.framing, spec.JSONElement, r.contentType = httpsink.Lines, true, "application/x-ndjson"
	case r.Batches || spec.Batch != "" || !spec.V2 && r.isEnvelope():
		r.framing, spec.JSONElement = httpsink.Array, true
	case spec.Body == "" && spec.Format == template.FormatRaw && s.Transforms():
		r.contentType = "text/plain; charset=UTF-8"
	case spec.Body == "" && spec.Format == template.FormatRaw && !CarriesJSON(s):
		r.contentType = "application/octet-stream"
	}
}

// CarriesJSON reports whether values are known to be JSON text.
func CarriesJSON(s *config.Settings) bool {
	isOpaque := s.Pipeline.Source != "kafka" && (s.Inbound.Format == "bytes" || s.Inbound.Format == "string")
	return s.Schema.DataType == "json" && !isOpaque || s.Schema.HasEnvelope()
}

// Overhead returns the number of bytes in a batch's body besides the records and one separator for each.
func (r *Requests) Overhead() int {
	if r.framing == httpsink.Array {
		return 1
	}
	return 0
}

// checkBodyTemplate refuses a template whose fields cannot be read. The whole record would be sent in its place.
func (f *Facts) checkBodyTemplate() error {
	s, r := f.Settings, f.Requests
	if r.Spec.V2 || s.HTTP.Format == "proto" || r.framing == httpsink.NoBody || r.Spec.Body == s.HTTP.Body {
		return nil
	}
	return fmt.Errorf("%s: is required with %s; set it, or set %s=proto to send each record whole",
		s.Variable("INPUT_SCHEMA_PROTO_CLASS"), s.Variable("SINK_HTTP_JSON_BODY_TEMPLATE"), s.Variable("SINK_HTTP_DATA_FORMAT"))
}

// unusedURLSettings warns of the settings that need fields in the URL, if it has none.
func (f *Facts) unusedURLSettings() (warnings []string) {
	s, spec := f.Settings, f.Requests.Spec
	if len(s.HTTP.AllowedHosts) > 0 && !f.Receiver.ChoosesHost && s.HTTP.DestinationsFile == "" {
		warnings = append(warnings, s.Variable("SINK_HTTP_ALLOWED_HOSTS")+" has no effect, because no field of a record is in the URL's host")
	}
	if !s.HTTP.EscapeURL && !(template.Spec{V2: spec.V2, URL: spec.URL, Format: template.FormatNone}).Facts().IsDynamic && spec.DeleteURL == "" {
		warnings = append(warnings, s.Variable("SINK_HTTP_URL_ESCAPE_ENABLE")+" has no effect, because no field of a record is in the URL")
	}
	return warnings
}
