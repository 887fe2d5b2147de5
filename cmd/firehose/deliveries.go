package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/app/deliveries"
	"github.com/firehose/firehose/internal/app/worker"
)

func declareDeliveries(flags *flag.FlagSet) func() error {
	var search deliveries.Search
	declareText := func(name, usage string, use func(text string)) {
		flags.Func(name, usage, func(text string) error {
			// A shell variable that is not set must not select every customer's attempts.
			if strings.TrimSpace(text) == "" {
				return errors.New("is empty")
			}
			use(text)
			return nil
		})
	}
	declareText("destination", "List only the attempts for the destination of this `name`.", func(text string) { search.Destination = strings.TrimSpace(text) })
	declareText("key", "List only the attempts for records with this `key`. Write a binary one as base64:AAEC.", func(text string) { search.Keys = deliveries.KeysOf(text) })
	declareText("id", "List only the attempts with this `id` in their header Webhook-Id.", func(text string) { search.WebhookID = strings.TrimSpace(text) })
	flags.Func("since", "List only the attempts from this `time` on: 2026-03-05T14:00:00Z, a date in UTC, or an age such as 90m, 2h or 3d.", settingTimeOrAge(&search.Since))
	flags.Func("until", "List only the attempts from before this `time`, which is written like that of --since.", settingTimeOrAge(&search.Until))
	asJSON := flags.Bool("json", false, "Print one JSON object on each line, with all that is stored of the answer.")
	route := declareRoute(flags)
	return withEnvFiles(flags, func(env environment) error {
		if !search.Until.IsZero() && !search.Since.Before(search.Until) {
			return badUsage(errors.New("--since must be earlier than --until"))
		}
		settings, err := loadForDeliveries(env, *route)
		if err != nil {
			return err
		}
		return listDeliveries(&search, settings, *asJSON)
	})
}

// loadForDeliveries checks only the response topic's settings, so that the reader needs none of the sink's secrets and files.
func loadForDeliveries(env environment, route string) (*config.Settings, error) {
	options, loadErr := loadOptions(env)
	if err := keepOneRoute(&options, route); err != nil {
		return nil, err
	}
	settings := options.Routes[0]
	switch {
	case settings.Response.Topic == "":
		return nil, badUsage(errors.New("RESPONSE_KAFKA_TOPIC: is required, because the attempts are read from the topic in which the workers store them"))
	case len(settings.Response.Brokers) == 0:
		return nil, badUsage(errors.New("RESPONSE_KAFKA_BROKERS: is required, unless the source is Kafka and SOURCE_KAFKA_BROKERS is set"))
	}
	return settings, problemsAbout(loadErr, config.ResponsePrefix)
}

func listDeliveries(search *deliveries.Search, settings *config.Settings, asJSON bool) error {
	client, err := worker.DialResponses(settings)
	if err != nil {
		return err
	}
	defer client.Close()
	progress := newProgressLine()
	out := bufio.NewWriter(progress.above(os.Stdout))
	var listed, failed int64
	search.OnProgress = func() {
		progress.show(func() string {
			_ = out.Flush() // it keeps its error for the next write
			return fmt.Sprintf("Read %d of %d stored attempts (%d%%).", search.Read, search.Total, 100*search.Read/search.Total)
		})
	}
	err = search.Each(context.Background(), client, settings.Response.Topic, func(attempt *deliveries.Attempt) error {
		listed++
		if attempt.Outcome == deliveries.Failed {
			failed++
		}
		if asJSON {
			return attempt.WriteJSON(out)
		}
		return attempt.WriteText(out)
	})
	progress.clear()
	if err := cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	if !asJSON {
		fmt.Printf("Attempts: %d, of which %d failed.\n", listed, failed)
	}
	for _, note := range []struct {
		applies bool
		text    string
	}{
		{listed == 0 && search.SimilarDestination != "", fmt.Sprintf("There are attempts for %q. The letter case of a name matters.", search.SimilarDestination)},
		{failed == 0 && !settings.Response.StoresFailures(), "Workers store failed attempts only with RESPONSE_KAFKA_ATTEMPTS=all."},
		{search.Omitted > 0, fmt.Sprintf("In this time, %d failed attempts were not stored, for all destinations together.", search.Omitted)},
		{search.UnknownKeys > 0, fmt.Sprintf("The key may also have been in one of %d other batches. Only a batch's first key is stored.", search.UnknownKeys)},
	} {
		if note.applies {
			fmt.Fprintln(os.Stderr, note.text)
		}
	}
	return nil
}
