package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/app/replay"
	"github.com/firehose/firehose/internal/app/worker"
	"github.com/firehose/firehose/internal/codec/jsontext"
)

func declareReplay(flags *flag.FlagSet) func() error {
	var r replay.Replay
	selection := &r.Selection
	flags.Func("since", "Select only dead letters from this `time` on: 2026-03-05T14:00:00Z, a date in UTC, or an age such as 90m or 24h.", func(text string) (err error) {
		if selection.Within, err = time.ParseDuration(strings.ToLower(strings.TrimSpace(text))); err != nil || selection.Within <= 0 {
			selection.Since, err = parseTime(text)
		}
		return err
	})
	flags.Func("until", "Select only dead letters from before this `time`: 2026-03-05T15:00:00Z, or a date in UTC.", func(text string) (err error) {
		selection.Until, err = parseTime(text)
		return err
	})
	flags.Func("error-type", "Select only dead letters of these `types`, such as SINK_4XX_ERROR.", func(text string) error {
		var types config.ErrorTypes
		err := types.Decode(text)
		selection.Types = append(selection.Types, types.Types...)
		return err
	})
	flags.Func("status", "Select only dead letters with these `statuses`, such as 404,500-599.", func(text string) error {
		var ranges config.StatusRanges
		err := ranges.Decode(text)
		if selection.Statuses = append(selection.Statuses, ranges...); err == nil && len(ranges) == 0 {
			return errors.New("names no status")
		}
		return err
	})
	flags.BoolVar(&r.FromStart, "from-start", false, "Also send what an earlier replay with the same selection and filter has sent.")
	dryRun := flags.Bool("dry-run", false, "List the selected dead letters without sending them.")
	route := declareRoute(flags)
	return withEnvFiles(flags, func(env environment) error {
		options, loadErr := loadOptions(env)
		if err := keepOneRoute(&options, *route); err != nil {
			return err
		}
		r.Settings, r.Log, options.Feed = options.Routes[0], options.Log, r.Feed
		if dlq := r.Settings.DLQ; !dlq.Enable || dlq.Writer == "log" {
			loadErr = errors.Join(loadErr, errors.New("DLQ_WRITER_TYPE: replay reads a KAFKA or FILE DLQ, with DLQ_SINK_ENABLE=true"))
		}
		// A worker with the same settings may be running at the same time, so do not use its admin
		// port or add to its metrics.
		options.Settings.Application.AdminAddress, options.Settings.Application.StatsD = "off", false
		w, err := build(options, loadErr)
		if err != nil {
			return err
		}
		if *dryRun {
			if err = r.List(context.Background(), os.Stdout); err == nil {
				fmt.Printf("Would send %d dead letters.%s\n", r.Selected, describeSkipped(&r))
				if r.Settings.Filter.Engine != "no_op" {
					fmt.Println("A dry run does not apply the filter, which may leave out some of them.")
				}
			}
			return err
		}
		return runReplay(w, &r)
	})
}

func parseTime(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if t, ok := jsontext.ParseTime([]byte(text)); ok {
		return t, nil
	}
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		err = errors.New("not a time with its zone, such as 2026-03-05T14:00:00Z, nor a date such as 2026-03-05")
	}
	return t, err
}

func runReplay(w *worker.Worker, r *replay.Replay) error {
	if err := runUntilSignal(w); err != nil {
		return err
	}
	c := w.State().Balance()
	failed := c.DeadLettered + c.Dropped
	fmt.Printf("Delivered %d dead letters; %d failed again, and %d were filtered or skipped.%s\n", c.Delivered, failed, c.Filtered+c.Skipped, describeSkipped(r))
	switch {
	case !r.Finished:
		return errors.New("the replay was stopped before its end; run it again to continue")
	case failed > 0:
		return fmt.Errorf("%d records failed again: %d are back in the DLQ, and %d were dropped", failed, c.DeadLettered, c.Dropped)
	}
	return nil
}

func describeSkipped(r *replay.Replay) (text string) {
	if r.NotSelected > 0 {
		text = fmt.Sprintf(" %d are not selected, or are another worker's.", r.NotSelected)
	}
	if r.AlreadyReplayed > 0 {
		text += fmt.Sprintf(" An earlier replay has already handled %d; use --from-start to send them again.", r.AlreadyReplayed)
	}
	return text
}
