package httpsink

import (
	"context"
	"net/http"
	"slices"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/record"
)

// maxLoggedBody is how many bytes of a request's body are logged.
const maxLoggedBody = 4096

// log logs a request whose status is in Options.Log.
func (s *Sink) log(ctx context.Context, constant *constantParts, endpoint *Endpoint, request *http.Request, x *exchange) {
	first := x.batch[0]
	log := s.options.Logger.With("status", x.response.StatusCode, "method", request.Method,
		"records", len(x.batch), "topic", first.Topic, "partition", first.Partition, "offset", first.Offset)
	batch, err := s.loggable(ctx, x.batch)
	answer := x.excerpt()
	if err == nil && !slices.Equal(batch, x.batch) {
		// An answer can repeat a field in any form, so no search would be sure to find it.
		answer = "[left out, because it may repeat a redacted field]"
		request, err = s.rebuilt(constant, endpoint, request, batch)
	}
	if err != nil {
		log.Info("request", "body", "[left out, because its fields cannot be redacted]")
		return
	}
	content, secrets := s.contentOf(batch), s.secretsOf(request, endpoint)
	body := content.appendTo(nil)
	log.Info("request", "url", httpclient.RedactRendered(request.URL.String(), &secrets.Secrets),
		"headers", secrets.Headers(), "body", string(body[:min(len(body), maxLoggedBody)]), "response", answer)
}

// rebuilt returns the URL and the headers that a redacted batch would have. The ids stay those that were sent.
func (s *Sink) rebuilt(constant *constantParts, endpoint *Endpoint, sent *http.Request, batch []*record.Rendered) (*http.Request, error) {
	request, err := s.buildRequest(new(attempt), constant, endpoint, batch)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(s.options.IdentityHeaders, endpoint.IdentityHeaders) {
		request.Header.Set(name, sent.Header.Get(name))
	}
	return request, nil
}

// loggable returns the batch as Options.Redact gives it.
func (s *Sink) loggable(ctx context.Context, batch []*record.Rendered) (_ []*record.Rendered, err error) {
	if s.options.Redact == nil {
		return batch, nil
	}
	redacted := make([]*record.Rendered, len(batch))
	for i, r := range batch {
		redacted[i], err = s.options.Redact(ctx, r)
		if err != nil {
			return nil, err
		}
	}
	return redacted, nil
}
