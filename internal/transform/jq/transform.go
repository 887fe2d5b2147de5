package jq

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/option"
	"github.com/firehose/firehose/internal/pipeline"
	"github.com/firehose/firehose/internal/pipeline/rendering"
	"github.com/firehose/firehose/internal/pipeline/templating"
	"github.com/firehose/firehose/internal/transform/envelope"
	"github.com/firehose/firehose/record"
	"github.com/firehose/firehose/template"
)

// recordVariables are the names of a transform's variables. Each has the value of the template path $._name_.
var recordVariables = [...]string{"$key", "$headers", "$topic", "$partition", "$offset", "$timestamp", "$envelope"}

// Options are a Transform's settings.
type Options struct {
	// Setting is the name that errors give the program.
	Setting string
	// TakesText says that a value is not JSON, and is given to the program as one string.
	TakesText bool
	// OneOutput makes a record with several outputs invalid.
	OneOutput bool
	// RunsOnDeletes says that the request for a delete reads the program's output.
	RunsOnDeletes bool
	// Names gives the names of the options for messages. It may be nil.
	Names option.Names
}

// Transform replaces each record with the outputs of a program. It is safe for concurrent use.
type Transform struct {
	options Options
	program *Program
	// hash is that of the program's text. Checkpoints store it, so it must be the same in every release.
	hash    uint32
	standIn envelope.StandIn
	// words are those of the program's text.
	words []string
	// withClock is nil unless the program uses now.
	withClock *Program
	// message writes the whole message, and selected only the parts that the program can read.
	message, selected *template.Plan
	variables         [len(recordVariables)]*template.Plan
}

// CompileTransform compiles a program that may use a record's variables. It needs no schema.
func CompileTransform(text string) (*Program, error) { return Compile(text, recordVariables[:]...) }

// NewTransform compiles a program for records that are encoded as in says.
func NewTransform(text string, in template.Input, options Options) (*Transform, error) {
	program, err := CompileTransform(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", options.Setting, err)
	}
	if !in.JSON && in.Value == nil {
		return nil, fmt.Errorf("%s: is needed by %s; if the values are JSON, set %s=json", options.Names.Of("template.Input.Value"), options.Setting, options.Names.Of("template.Input.JSON"))
	}
	planFor := func(spec template.Spec) *template.Plan {
		spec.PlainJSON, spec.Unavailable, spec.Names = true, templating.KeepUnavailable, options.Names
		plan, problem := template.Compile(spec, in)
		err = cmp.Or(err, problem)
		return plan
	}
	t := &Transform{options: options, program: program, hash: uint32(xxhash.Sum64String(text)), standIn: envelope.StandInFor(text), words: wordsOf(text)}
	parts := program.selection()
	t.selected = planFor(template.Spec{Format: template.FormatMessage, Route: templating.Route{Only: parts}})
	t.message = t.selected
	if !parts.IsWhole() {
		in.Read = nil // the whole message only serves to explain a run
		t.message = planFor(template.Spec{Format: template.FormatMessage})
	}
	if program.ReadsClock() && err == nil {
		t.withClock, err = withGivenClock(program)
	}
	for i, name := range recordVariables {
		t.variables[i] = planFor(template.Spec{Body: `"$._` + name[1:] + `_"`})
	}
	return t, err
}

// workspace is the memory of one run.
type workspace struct {
	request   template.Request
	input     []byte
	outputs   outputs
	variables [len(recordVariables)][]byte
	before    record.Record
	limit     *rendering.Limit
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func (w *workspace) render(dst []byte, plan *template.Plan, r *record.Record) ([]byte, error) {
	w.request.Body = dst
	err := plan.Render(r, &w.request)
	return w.request.Body, err
}

// run runs the program on what the plan message writes.
func (t *Transform) run(w *workspace, message *template.Plan, r *record.Record, wasParked bool) (err error) {
	read := decode
	w.outputs, w.limit = outputs{lines: w.outputs.lines[:0]}, r.Rendering.Limit()
	if t.options.TakesText {
		read, w.input = asString, append(w.input[:0], r.Value...)
	} else {
		w.input, err = w.render(w.input, message, r)
		if err != nil {
			w.input = w.input[:0]
			return err
		}
	}
	for i, plan := range t.variables {
		w.variables[i] = w.variables[i][:0]
		if t.program.Uses(i) {
			w.variables[i], err = w.render(w.variables[i], plan, r)
			if err != nil {
				return err
			}
		}
	}
	w.outputs, err = t.program.runOn(w.limit, w.outputs.lines, read, w.input, w.variables[:])
	if _, isLimit := errors.AsType[limitError](err); err != nil && !isLimit && message != t.message {
		return t.run(w, t.message, r, wasParked) // an error may show the start of an object
	}
	if err != nil {
		err = fmt.Errorf("%s: %w", t.options.Setting, err)
	}
	if wasParked && t.withClock != nil && err == nil {
		w.limit.Apart(func() { t.restoreAgedOutputs(w, read, r.Timestamp) })
	}
	isComputed := false
	if r.Decoded.HasUnavailable() && err == nil {
		w.limit.Apart(func() { isComputed = t.computesWithUnavailable(w) })
	}
	switch {
	case r.Decoded.HasUnavailable() && err != nil:
		return record.Invalid(r.Decoded.UnavailableError(fmt.Errorf("the program fails: %w", err)))
	case err != nil:
		return record.Invalid(err)
	case isComputed:
		return record.Invalid(r.Decoded.UnavailableError(fmt.Errorf("%s does more with it than to copy it", t.options.Setting)))
	}
	return nil
}

// Explain returns the program's input for a record, and its outputs as lines. The input is empty if the record cannot be decoded.
func (t *Transform) Explain(r *record.Record) (input, lines []byte) {
	var w workspace
	_ = t.run(&w, t.message, r, false) // rendering the record reports the same error
	if t.options.TakesText {
		return jsontext.AppendString(nil, w.input), w.outputs.lines
	}
	return w.input, w.outputs.lines
}

// Render calls render for each output of the program, with the output as the record's value. The first
// output is rendered into r, and the others follow as r.Next. If one fails, the whole record fails.
// A tombstone does not pass through the program, but a deleted row may.
func (t *Transform) Render(r *record.Rendered, render func(*record.Rendered) error) error {
	if r.Value == nil {
		return t.renderDelete(r, render)
	}
	w := workspaces.Get().(*workspace)
	defer func() {
		w.before, w.outputs.binary, w.limit = record.Record{}, nil, nil
		workspaces.Put(w)
	}()
	if err := t.run(w, t.selected, &r.Record, r.WasParked); err != nil {
		return err
	}
	count := w.outputs.count()
	w.before = r.Record
	if count == 0 {
		return pipeline.ErrFiltered
	}
	if count > 1 && t.options.OneOutput {
		return record.Invalid(fmt.Errorf("%s gives %d outputs, and a caller can get the response to only one", t.options.Setting, count))
	}
	var others *spareOutputs
	if count > 1 {
		others = takeSpareOutputs(int(count) - 1)
		r.FreeNext = others.release
	}
	number, size, part := int32(0), 0, r
	for line := range bytes.Lines(w.outputs.lines) {
		number++
		if number > 1 {
			part = others.addAfter(part)
		}
		part.Value, part.Before, part.Program = line[:len(line)-1], &w.before, t.hash
		if binary, ok := w.outputs.binary[number]; ok {
			decoded := *cmp.Or(part.Decoded, &pipeline.Decoded{})
			decoded.Binary, part.Decoded = []byte(binary), &decoded
		}
		if count > 1 {
			part.Output = pipeline.Output{Number: number, Count: count, Hash: uint32(xxhash.Sum64(line))}
		}
		err := render(part)
		part.Record = w.before
		if count == 1 {
			return err
		}
		// Templates can repeat the input in each output.
		size += len(part.Target) + len(part.Label) + len(part.Body)
		if err == nil && size > MaxBytes {
			err = record.Invalid(fmt.Errorf("the record's requests are larger than %d MiB together", MaxBytes>>20))
		}
		if err == nil && !w.limit.Allows() {
			err = record.Invalid(rendering.ErrTooSlow)
		}
		if err != nil {
			r.Destination, r.Output, r.Next = r.Destination[:0], pipeline.Output{}, nil
			return ofOutput(number, err)
		}
	}
	return nil
}

// spareOutputs is the memory for a record's outputs after its first. It is allocated in a few large pieces, because there can be thousands.
type spareOutputs struct {
	// parts is the rest of all, which has not been used yet.
	all, parts []record.Rendered
	free       []byte
}

var spares = sync.Pool{New: func() any { return new(spareOutputs) }}

func takeSpareOutputs(count int) *spareOutputs {
	s := spares.Get().(*spareOutputs)
	s.all = slices.Grow(s.all[:0], count)[:count]
	s.parts = s.all
	return s
}

func (s *spareOutputs) release() {
	clear(s.all)
	spares.Put(s)
}

// addAfter returns the next output. Its buffers have somewhat more room than the previous output has used.
func (s *spareOutputs) addAfter(previous *record.Rendered) *record.Rendered {
	const maxPiece = 64 << 10
	next := &s.parts[0]
	like := func(used []byte) (buffer []byte) {
		size := len(used) + len(used)/4
		if size > len(s.free) {
			s.free = make([]byte, max(size, min(maxPiece, size*len(s.parts))))
		}
		buffer, s.free = s.free[:0:size], s.free[size:]
		return buffer
	}
	next.Record, next.Body, next.Target, next.Destination = previous.Record, like(previous.Body), like(previous.Target), like(previous.Destination)
	previous.Next, s.parts = next, s.parts[1:]
	return next
}

// ofOutput says in a failure which output has caused it.
func ofOutput(number int32, err error) error {
	failure, ok := errors.AsType[*record.Failure](err)
	if !ok {
		return err
	}
	named := *failure
	named.Err = fmt.Errorf("output %d: %w", number, failure.Err)
	return &named
}
