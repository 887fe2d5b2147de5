package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/internal/app/config"
	"github.com/firehose/firehose/internal/client/reload"
	"github.com/firehose/firehose/internal/periodic"
	"github.com/firehose/firehose/template"
)

const (
	maxTextFileBytes = 1 << 20
	textFileInterval = time.Second
)

// textFile is a program or a template that a setting gives as a file.
type textFile struct {
	variable, path string
	inUse          atomic.Pointer[string]
	// check refuses a new text that is wrong whatever the schema is. It is nil if the text is not used.
	check func(text string) error
	// previous is what the last look found, and tried is the last text or error that was acted on.
	previous, tried string
}

// settingID names one route's setting.
type settingID struct {
	settings *config.Settings
	name     string
}

func (f *textFile) read() (string, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(reload.Text(file, maxTextFileBytes))
	if err == nil && strings.TrimSpace(string(text)) == "" {
		err = fmt.Errorf("%s is empty", f.path)
	}
	return string(text), err
}

// openTextFiles fills in the settings that are given as files.
func (w *Worker) openTextFiles(s *config.Settings) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(s.TextFiles)) {
		f := &textFile{variable: s.Variable(name), path: s.TextFiles[name]}
		text, err := f.read()
		f.inUse.Store(&text)
		s.SetText(name, text)
		f.tried, w.textFiles[settingID{s, name}], problems = text, f, append(problems, withSetting(f.variable, err))
	}
	return errors.Join(problems...)
}

// text returns a function that gives a setting's text as it is now. given is its text at the start.
// When its file changes, check sees the new text first, and the route's plans are then compiled again.
func (w *Worker) text(s *config.Settings, name, given string, check func(text string) error) func() string {
	f := w.textFiles[settingID{s, name}]
	if f == nil || given == "" {
		return func() string { return given }
	}
	f.check = check
	return func() string { return *f.inUse.Load() }
}

// followTextFiles applies the changes to a route's files until ctx is done. A text that cannot be used leaves the old one in use.
func (w *Worker) followTextFiles(ctx context.Context, r *Route) {
	if len(r.Settings.TextFiles) == 0 {
		return
	}
	for range periodic.Ticks(ctx.Done(), textFileInterval) {
		for name := range r.Settings.TextFiles {
			f := w.textFiles[settingID{r.Settings, name}]
			if isNew, err := f.reload(r.Plans.Recompile); err != nil {
				w.options.Log.Error(f.variable+" cannot be used; keeping the last good one", "error", err)
			} else if isNew {
				w.options.Log.Info(f.variable + " was read again")
			}
		}
	}
}

// reload acts on a change once. It waits until two looks agree, because the first half of a jq
// program that is still being written may be a valid program.
func (f *textFile) reload(recompile func() error) (isNew bool, err error) {
	text, err := f.read()
	found := text
	if err != nil {
		found = err.Error()
	}
	isSteady := found == f.previous
	f.previous = found
	if !isSteady || found == f.tried || f.check == nil {
		return false, nil
	}
	f.tried = found
	if err != nil {
		return false, err
	}
	if err := f.check(text); err != nil {
		return false, err
	}
	old := f.inUse.Swap(&text)
	if err := recompile(); err != nil {
		f.inUse.Store(old)
		return false, err
	}
	return true, nil
}

// followTemplates returns a function that gives the spec with its templates as they are now.
func (w *Worker) followTemplates(s *config.Settings, spec template.Spec) func() template.Spec {
	with := func(body, batch string) template.Spec {
		changed := spec
		changed.Body, changed.Batch = body, batch
		return changed
	}
	body := w.text(s, "SINK_HTTP_JSON_BODY_TEMPLATE", spec.Body, func(body string) error { return with(body, spec.Batch).Check() })
	batch := w.text(s, "SINK_HTTP_BATCH_TEMPLATE", spec.Batch, func(batch string) error { return with(spec.Body, batch).Check() })
	return func() template.Spec { return with(body(), batch()) }
}
