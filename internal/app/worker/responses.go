package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/responsetopic"
	"github.com/firehose/firehose/internal/transform/jq"
	httpsink "github.com/firehose/firehose/sink/http"
)

const statusSetting = "SINK_HTTP_RESPONSE_STATUS_JQ"

// newResultReader returns nil if a response's status alone decides the outcome.
func (w *Worker) newResultReader(s *config.Settings) (httpsink.ResultReader, error) {
	if s.HTTP.IsBulk() {
		return httpsink.BulkResults, nil
	}
	if s.HTTP.StatusJQ == "" {
		return nil, nil
	}
	var program atomic.Pointer[jq.Program]
	use := func(text string) error {
		compiled, err := jq.Compile(text)
		if err == nil {
			program.Store(compiled)
		}
		return err
	}
	// The program does not depend on the schema, so a new text that compiles is used at once.
	w.text(s, statusSetting, s.HTTP.StatusJQ, use)
	variable := s.Variable(statusSetting)
	return func(body []byte) (httpsink.Results, error) {
		whole, items, err := program.Load().Statuses(body)
		results := httpsink.Results{Whole: httpsink.Result{Status: whole.Code, Reason: whole.Reason}, Items: make([]httpsink.Result, len(items))}
		for i, item := range items {
			results.Items[i] = httpsink.Result{Status: item.Code, Reason: item.Reason}
		}
		return results, withSetting(variable, err)
	}, withSetting(variable, use(s.HTTP.StatusJQ))
}

// newResponseTopic returns nil if the route stores no responses.
func (w *Worker) newResponseTopic(r *route) (delivery.Responses, error) {
	s := r.settings
	if !s.StoresResponses() {
		return nil, nil
	}
	client, err := kafkaclient.Producer(config.ResponsePrefix, s.Response.Properties)
	if err != nil {
		return nil, err
	}
	w.warn(client.Warnings...)
	topic := responsetopic.New(s.Response.Brokers, s.Response.Topic, client.Config, w.health)
	w.onClose(func() { _ = topic.Close() }) // a record whose write has not finished is not settled
	r.checks = append(r.checks, topicCheck("responses", s.Response.Brokers, s.Response.Topic, client))
	return topic, nil
}

// describeResponses says in sentences what the worker does with the body of a response. It returns none if it ignores the body.
func describeResponses(s *config.Settings, out output) (sentences []string) {
	switch {
	case out.readResults == nil:
	case s.HTTP.IsBulk():
		sentences = append(sentences, "each record gets the status of its item in the bulk response")
	default:
		sentences = append(sentences, s.Variable(statusSetting)+" reads the status from the body of each 2xx response")
	}
	if limit, _ := orderLimit(s, out.batch); limit != "" {
		sentences = append(sentences, limit)
	}
	if s.StoresResponses() {
		sentences = append(sentences, fmt.Sprintf("up to %d bytes of each response are stored in the topic %s", s.Response.MaxBytes, s.Response.Topic))
	}
	return sentences
}

// orderLimit says how the order of records limits a batch whose items can fail alone. It returns "" if it does not.
// isSevere reports whether few batches can have more than one record.
func orderLimit(s *config.Settings, batch delivery.Batch) (sentence string, isSevere bool) {
	if !batch.OnePerKey || batch.Records <= 1 || s.HTTP.Ordering == "none" {
		return "", false
	}
	var unit string
	switch s.Pipeline.Source {
	case "kafka":
		unit, isSevere = s.HTTP.Ordering, s.HTTP.Ordering == "partition"
	case "http":
		unit = "inbound request"
	default:
		unit, isSevere = "file or polled response", true
	}
	return fmt.Sprintf("a batch holds at most one record of each %s, because its items can fail alone; if the records need no order, set %s=none",
		unit, s.Variable("SINK_HTTP_ORDERING")), isSevere
}

// describingCheck returns a check that only reports what the settings do.
func describingCheck(name, text string) Check {
	return Check{Name: name, Local: true, Try: func(context.Context) (string, error) { return text, nil }}
}

// PreviewResponse prints the results that the route reads from the body of a 2xx response.
func (w *Worker) PreviewResponse(out io.Writer, body []byte) error {
	r := w.routes[0]
	if r.output.readResults == nil {
		return errors.New("the body of a response is read only with SINK_HTTP_BATCH_FORMAT=bulk or " + statusSetting)
	}
	results, err := r.output.readResults(body)
	if err != nil {
		return fmt.Errorf("the request would be retried: %w", err)
	}
	printResult := func(subject string, result httpsink.Result) {
		verdict := "a failure that is not retried"
		if h := r.settings.HTTP; h.Success.Contains(result.Status) {
			verdict = "a success"
		} else if h.Retry.Contains(result.Status) {
			verdict = "a failure in the retry ranges"
		}
		if result.Reason != "" {
			verdict += fmt.Sprintf(": %q", result.Reason)
		}
		_, _ = fmt.Fprintf(out, "# the response gives %s the status %d, %s\n", subject, result.Status, verdict)
	}
	if results.Whole.Status != 0 {
		printResult("the request", results.Whole)
	} else if len(results.Items) == 0 {
		return errors.New("the request would be retried: the response lists no results")
	}
	for i, result := range results.Items {
		printResult(fmt.Sprintf("item %d", i+1), result)
	}
	return nil
}
