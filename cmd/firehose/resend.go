package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/firehose/firehose/internal/app/replay"
	"github.com/firehose/firehose/internal/observe/admin"
)

func declareResend(flags *flag.FlagSet) func() error {
	var r replay.Resend
	destination := flags.String("destination", "", "The destination's `name`. With a destinations file, that is the name of an entry.")
	flags.Func("since", "Select the records with a timestamp from this `time` on: 2026-03-05T14:00:00Z, a date in UTC, or an age such as 90m, 2h or 3d.", settingTimeOrAge(&r.Since))
	flags.Func("until", "Select only the records from before this `time`, which is written like that of --since.", settingTimeOrAge(&r.Until))
	execute := flags.Bool("execute", false, "Send the records. Without this flag, they are only counted.")
	asJSON := flags.Bool("json", false, "Print JSON.")
	return withEnvFiles(flags, func(env environment) error {
		r.Destination = strings.TrimSpace(*destination)
		switch {
		case r.Destination == "" || r.Since.IsZero():
			return badUsage(errors.New("resend needs --destination and --since; see firehose help resend"))
		case r.Since.After(time.Now()):
			return badUsage(errors.New("--since is in the future, so check its zone"))
		case !r.Until.IsZero() && !r.Since.Before(r.Until):
			return badUsage(errors.New("--since must be earlier than --until"))
		}
		if err := buildResend(env, &r, *execute); err != nil {
			return err
		}
		err := runResend(&r, *execute)
		result := resendResult{r.Destination, r.Since.UTC(), r.Until.UTC(), *execute, err == nil, r.Result()}
		if *asJSON {
			err = errors.Join(err, newJSONEncoder(os.Stdout).Encode(result))
		} else if err == nil || result.Records > 0 {
			result.print()
		}
		if missed := result.Failed + result.Invalid; *execute && missed > 0 {
			err = errors.Join(err, fmt.Errorf("%d records were not delivered", missed))
		}
		return err
	})
}

func buildResend(env environment, r *replay.Resend, execute bool) (err error) {
	options, loadErr := loadOptions(env)
	options.Feed, options.IsReplay, options.GivenUp, options.SkipDLQ = r.Feed, true, r, true
	// The result names the failures. The log would call them dead letters.
	options.Log = slog.New(slog.DiscardHandler)
	// The workers keep running, so do not use their admin port or add to their metrics.
	options.Settings.Application.AdminAddress, options.Settings.Application.StatsD = "off", false
	r.Worker, err = build(options, loadErr)
	if err != nil {
		return err
	}
	if err := r.Validate(execute); err != nil {
		return badUsage(err)
	}
	return nil
}

func runResend(r *replay.Resend, execute bool) error {
	progress := newProgressLine()
	defer progress.clear()
	r.OnProgress = func(now replay.ResendResult) {
		progress.show(func() string {
			return fmt.Sprintf("Read %d of %d offsets. Found %d records, and delivered %d.", now.Read, now.Total, now.Records, now.Delivered)
		})
	}
	ctx := context.Background()
	if _, err := r.Worker.SchemaCheck().Try(ctx); err != nil {
		return err
	}
	if execute {
		return runUntilSignal(r.Worker)
	}
	return r.Count(ctx)
}

type resendResult struct {
	Destination string    `json:"destination"`
	Since       time.Time `json:"since"`
	Until       time.Time `json:"until,omitzero"`
	Executed    bool      `json:"executed"`
	Finished    bool      `json:"finished"`
	replay.ResendResult
}

func (r resendResult) print() {
	for _, failure := range r.Failures {
		fmt.Println(admin.Printable(failure))
	}
	if r.Executed {
		fmt.Printf("Delivered %d of %d records to %q; %d failed.\n", r.Delivered, r.Records, r.Destination, r.Failed)
	} else {
		fmt.Printf("Would send %d records to %q. Nothing was sent. Add --execute to send them.\n", r.Records, r.Destination)
	}
	if r.Invalid > 0 {
		fmt.Printf("%d more records may be for it, and cannot be rendered.\n", r.Invalid)
	}
	if len(r.Truncated) > 0 {
		fmt.Printf("Kafka may have deleted the start of the period in %s.\n", strings.Join(r.Truncated, ", "))
	}
}
