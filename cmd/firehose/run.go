package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/firehose/firehose/internal/app/worker"
	"github.com/firehose/firehose/internal/delivery"
)

func declareRun(flags *flag.FlagSet) func() error {
	return withEnvFiles(flags, func(env environment) error { return runWorker(env) })
}

func runWorker(env environment, warnings ...string) error {
	options, loadErr := loadOptions(env)
	for _, warning := range warnings {
		options.Log.Warn(warning)
	}
	w, err := build(options, loadErr)
	if err != nil {
		return logFailure(options.Log, err)
	}
	switch s := options.Settings; {
	case s.Pipeline.Source == "http":
		webhookGC.follow()
	case s.Transforms() || s.Filter.Engine != "no_op" || s.HTTP.DestinationsFile != "":
		roomyGC.follow()
	default:
		readerGC.follow()
	}
	err = runUntilSignal(w)
	if err != nil {
		err = logFailure(options.Log, err)
	}
	if _, neverStarted := errors.AsType[*worker.SettingsError](err); !neverStarted {
		logBalance(options.Log, w.State().Balance())
	}
	return err
}

// runUntilSignal runs the worker. The first signal drains it, and a second one aborts it. The worker
// is not closed, because the process exits next and should not wait for connections to close.
func runUntilSignal(w *worker.Worker) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, os.Interrupt)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		<-signals
		stop()
		<-signals
		w.Abort(errors.New("a second signal aborted the shutdown"))
	}()
	return w.Run(ctx)
}

func logFailure(log *slog.Logger, err error) error {
	for _, problem := range problemsOf(err) {
		log.Error(problem)
	}
	return reported(err)
}

func logBalance(log *slog.Logger, c delivery.Counts) {
	log.Info("stopped", "consumed", c.Consumed, "delivered", c.Delivered, "filtered", c.Filtered, "skipped", c.Skipped,
		"dead_lettered", c.DeadLettered, "dropped", c.Dropped, "abandoned", c.Abandoned, "in_flight", c.InFlight)
}
