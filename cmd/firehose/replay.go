package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/app/replay"
	"github.com/firehose/firehose/internal/app/worker"
)

func declareReplay(flags *flag.FlagSet) func() error {
	var r replay.Replay
	declareSelection(flags, &r.Selection, false)
	flags.BoolVar(&r.FromStart, "from-start", false, "Also send what an earlier replay with the same selection and filter has sent.")
	dryRun := flags.Bool("dry-run", false, "List the selected dead letters without sending them.")
	route := declareRoute(flags)
	return withEnvFiles(flags, func(env environment) error {
		w, err := build(replayOptions(env, *route, &r))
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

// declareSelection adds the flags that choose dead letters. A replay's end cannot be an age: it would
// be another time in each run, and so have another bookmark.
func declareSelection(flags *flag.FlagSet, selection *replay.Selection, mayEndAtAge bool) {
	flags.Func("since", "Select only dead letters from this `time` on: 2026-03-05T14:00:00Z, a date in UTC, or an age such as 90m, 2h or 3d.", func(text string) (err error) {
		age, isAge := parseAge(text)
		if isAge {
			selection.Within = age
		} else {
			selection.Since, err = parseTimeOrAge(text)
		}
		return err
	})
	parseEnd, forms := parseTime, "2026-03-05T15:00:00Z, or a date in UTC."
	if mayEndAtAge {
		parseEnd, forms = parseTimeOrAge, "2026-03-05T15:00:00Z, a date in UTC, or an age."
	}
	flags.Func("until", "Select only dead letters from before this `time`: "+forms, func(text string) (err error) {
		selection.Until, err = parseEnd(text)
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
}

// replayOptions returns the options of a worker that reads one route's DLQ through r.
func replayOptions(env environment, route string, r *replay.Replay) (worker.Options, error) {
	options, loadErr := loadOptions(env)
	loadErr = errors.Join(loadErr, keepOneRoute(&options, route))
	r.Settings, r.Log, options.Feed = options.Routes[0], options.Log, r.Feed
	if dlq := r.Settings.DLQ; !dlq.Enable || dlq.Writer == "log" {
		loadErr = errors.Join(loadErr, errors.New("DLQ_WRITER_TYPE: dead letters are read from a KAFKA, FILE or BLOB_STORAGE DLQ, with DLQ_SINK_ENABLE=true"))
	}
	// A worker with the same settings may be running at the same time, so do not use its admin
	// port or add to its metrics.
	options.Settings.Application.AdminAddress, options.Settings.Application.StatsD = "off", false
	return options, loadErr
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
