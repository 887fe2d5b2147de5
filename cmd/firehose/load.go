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
	"github.com/firehose/firehose/internal/app/worker"
	"github.com/firehose/firehose/internal/observe/telemetry"
	"github.com/firehose/firehose/record"
)

// withEnvFiles adds --env-file to a command that reads settings.
func withEnvFiles(flags *flag.FlagSet, run func() error) func() error {
	var paths []string
	flags.Func("env-file", "Read settings from a `file` as docker or Compose take it. May be repeated. The environment wins.", func(path string) error {
		paths = append(paths, path)
		return nil
	})
	return func() error {
		if err := config.ApplyEnvFiles(paths); err != nil {
			return badUsage(err)
		}
		return run()
	}
}

// loadOptions reads the settings. They can be built on even with an error.
func loadOptions() (worker.Options, error) {
	settings, routes, err := config.Load()
	return worker.Options{Settings: settings, Routes: routes, Version: currentVersion(), Log: telemetry.NewLogger(os.Stderr, settings.Application)}, err
}

// build returns a worker, or every problem with its settings at once.
func build(options worker.Options, loadErr error) (*worker.Worker, error) {
	w, err := worker.New(options)
	if err = errors.Join(loadErr, err); err == nil {
		return w, nil
	}
	defer w.Close()
	// The schema may show more problems, but is not worth a long wait.
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if more := w.LoadSchemas(ctx); !errors.Is(more, record.ErrUnavailable) && ctx.Err() == nil {
		err = errors.Join(err, more)
	}
	return nil, badUsage(err)
}

func declareRoute(flags *flag.FlagSet) *string {
	return flags.String("route", "", "The route's `name`, if SOURCE_HTTP_ROUTES has several.")
}

// keepOneRoute leaves only the named route in the options.
func keepOneRoute(options *worker.Options, name string) error {
	var names []string
	for _, route := range options.Routes {
		if strings.EqualFold(route.Route, name) || name == "" && len(options.Routes) == 1 {
			options.Routes = []*config.Settings{route}
			return nil
		}
		names = append(names, route.Route)
	}
	return badUsage(fmt.Errorf("--route must be one of SOURCE_HTTP_ROUTES, which are %q", strings.Join(names, ",")))
}
