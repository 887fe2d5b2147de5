package worker

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/app/destinations"
	"github.com/firehose/firehose/internal/app/route"
	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/client/netguard"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/transform/plancache"
	httpsink "github.com/firehose/firehose/sink/http"
	"github.com/firehose/firehose/template"
)

func (w *Worker) newHTTPOutput(f *route.Facts) (Output, error) {
	s, requests := f.Settings, f.Requests
	guard, guardErr := newGuard(s)
	connections := s.HTTP.Connections.Max
	if s.HTTP.Connections.IsAuto && s.HTTP.DestinationsFile != "" {
		// Each endpoint that hangs holds a connection for a whole timeout before anything is known of it, and a file can list hundreds of those.
		connections *= 2
	}
	pool := httpclient.Config{MaxConnections: connections, MaxAge: s.HTTP.MaxAge.Duration()}
	if guard != nil {
		pool.Control = guard.Control
	}
	c, clientErr := w.newClient(strings.TrimSuffix(s.Variable("SINK_HTTP_TLS_CA"), "TLS_CA"), s.HTTP.Client, pool)
	transports, signingErr := w.newSinkTransports(s, c, guard)
	options := f.SinkOptions()
	options.Logger = w.options.Log
	options.Secrets, options.Redact = w.sinkSecrets(s), w.redactorOf(s)
	options.Transport = transports.forEndpoint(&httpsink.Endpoint{})
	out := Output{
		needs: requests.Spec.Facts().Needs, senders: connections, Batch: delivery.Batch{Records: 1, Bytes: s.HTTP.BatchBytes},
	}
	var fileErr, resultsErr error
	if guard != nil {
		out.Destinations, fileErr = destinations.Open(s, transports.forEndpoint)
		out.guard, out.DestinationsCheck = guard, destinationsCheck(s, out.Destinations, guard)
		options.Endpoints = out.Destinations.Endpoint
	}
	out.ReadResults, resultsErr = w.newResultReader(s)
	if w.options.Intercept == nil {
		options.ReadResults, options.ReuseRequests = out.ReadResults, true
	} else {
		options.Success, options.DeleteSuccess = nil, nil // an intercepted request always gets an empty 200
	}
	sink := httpsink.New(options)
	out.Sink = sink
	if requests.Batches {
		out.Batch = delivery.Batch{Records: s.HTTP.BatchSize, Bytes: s.HTTP.BatchBytes - requests.Overhead(), Linger: time.Duration(s.HTTP.BatchWait)}
		out.Batch.OnePerKey = out.ReadResults != nil
		if limit, isSevere := orderLimit(s, out.Batch); isSevere {
			w.warn(limit)
		}
		out.Batch.NeverSplit = len(s.HTTP.Split) == 0
	}
	currentSpec := w.followTemplates(s, requests.Spec)
	out.compile = func(classes plancache.Classes) (plancache.Stage, error) {
		spec := currentSpec()
		if classes.Tombstone && options.Tombstones != "" {
			// A tombstone has no value, and so no schema to compile a body against. It is sent without a body.
			spec.Format, spec.Body, spec.Typecast = template.FormatNone, "", ""
		}
		plan, err := template.Compile(spec, route.TemplateInput(s, classes))
		if err != nil {
			return nil, err
		}
		w.warn(plan.Warnings()...)
		if plan.Layout().HasNestedDates && !s.IsSet("SINK_HTTP_SIMPLE_DATE_FORMAT_SCOPE") {
			w.warn("nested timestamps are printed as simple dates too; Java Firehose converts only those at the root, as SINK_HTTP_SIMPLE_DATE_FORMAT_SCOPE=root does")
		}
		return sink.Renderer(plan)
	}
	endpointChecks, probeErr := endpointCheck(f, c)
	if out.Destinations != nil {
		endpointChecks = []Check{out.DestinationsCheck}
	}
	out.connectChecks = slices.Concat(c.checks, connectCheck(f, c))
	out.checks = slices.Concat(c.checks, endpointChecks, deleteEndpointCheck(f, c))
	if sentences := DescribeResponses(s, out); out.ReadResults != nil {
		out.checks = append(out.checks, describingCheck("results", strings.Join(sentences, "; ")))
	}
	return out, errors.Join(resultsErr, guardErr, clientErr, withSetting(s.Variable("SINK_HTTP_SIGNING_SECRET"), signingErr),
		withSetting(s.Variable("SINK_HTTP_DESTINATIONS_FILE"), fileErr), probeErr)
}

// sinkTransports sends the HTTP sink's requests. An endpoint's own credentials and signing secret each replace the shared ones.
type sinkTransports struct {
	withAuth, withoutAuth signable
	credentialsHeader     string
	trace                 func(http.RoundTripper) http.RoundTripper
}

// signable is a transport, and the same one with the shared signing secret, if there is one.
type signable struct{ unsigned, shared http.RoundTripper }

func (w *Worker) newSinkTransports(s *config.Settings, c client, guard *netguard.Guard) (t *sinkTransports, err error) {
	build := func(transport http.RoundTripper) signable {
		if guard != nil {
			transport = guard.Transport(transport)
		}
		transport = cmp.Or(w.options.Intercept, transport)
		shared := transport
		if secret := w.secret(s.HTTP.Signing); secret.IsSet() {
			shared, err = auth.Signed(transport, secret)
		}
		return signable{transport, shared}
	}
	t = &sinkTransports{build(c.transport), build(c.withoutAuth), s.HTTP.Client.CredentialsHeader(), w.telemetry.TraceTransport}
	return t, err
}

func (t *sinkTransports) forEndpoint(endpoint *httpsink.Endpoint) http.RoundTripper {
	chosen := t.withAuth
	if len(endpoint.Header.Values(t.credentialsHeader)) > 0 {
		chosen = t.withoutAuth
	}
	transport := chosen.shared
	if endpoint.Secret.IsSet() {
		transport, _ = auth.Signed(chosen.unsigned, endpoint.Secret) // the file's reader has checked the secret
	}
	return t.trace(transport)
}
