package worker

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/firehose/firehose/record"
)

// Check tries something that the worker depends on, and sends no record.
type Check struct {
	Name string
	// Try says what it found.
	Try func(context.Context) (string, error)
	// Local says that it needs no network.
	Local bool
	// atStart makes a failure keep the worker from starting.
	atStart bool
}

// Checks lists what the routes depend on besides their schemas, and then the source. Try each at most once.
func (w *Worker) Checks() (checks []Check) {
	for _, r := range w.routes {
		for _, check := range r.checks {
			check.Name = strings.TrimSpace(r.settings.Route + " " + check.Name)
			checks = append(checks, check)
		}
	}
	return append(checks, w.source.checks...)
}

// SchemaCheck loads the schemas. Unless a registry is out of reach, its error is a *SettingsError.
func (w *Worker) SchemaCheck() Check {
	isLocal := !slices.ContainsFunc(w.routes, func(r *route) bool { return r.usesStencil })
	return Check{Name: "schema", Local: isLocal, Try: func(ctx context.Context) (string, error) {
		if err := w.LoadSchemas(ctx); errors.Is(err, record.ErrUnavailable) {
			return "", err
		} else if err != nil {
			return "", &SettingsError{err}
		}
		for _, r := range w.routes {
			if r.plans.NeedsRegistry() {
				return "has every class and field that the settings name", nil
			}
		}
		return "none is needed before the first record", nil
	}}
}

// LoadSchemas makes one try to load the schemas and compile against them. An
// error that wraps record.ErrUnavailable is worth another.
func (w *Worker) LoadSchemas(ctx context.Context) error {
	var problems []error
	for _, r := range w.routes {
		if r.compilable && (!w.options.Offline || !r.usesStencil) {
			problems = append(problems, r.plans.Prepare(ctx))
		}
	}
	return errors.Join(problems...)
}
