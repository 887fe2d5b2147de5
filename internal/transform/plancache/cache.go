// Package plancache keeps a worker's filter and rendering compiled against the
// schema that each record needs.
package plancache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/parser"
	"github.com/firehose/firehose/record"
)

// Stage filters and renders a record, as delivery.Renderer does.
type Stage func(*record.Rendered) error

// Classes are the messages that a stage reads. Those that it does not need are nil.
type Classes struct {
	Value, Key, Parameter, Filter *parser.Message
	// PerRecord says that they are one record's own, so that a field which they
	// lack may be one that other records have.
	PerRecord bool
	// Tombstone says that the record has no value to take a schema from.
	Tombstone bool
}

// Class is a message that a stage needs.
type Class struct {
	// Setting names the class, and is empty if it is not needed.
	Setting, Name string
	// OfKey says that it is the key's bytes that are read with it.
	OfKey bool
}

func (c Class) needed() bool { return c.Setting != "" }

// Options are a cache's settings. At most one of Load and Confluent is set.
type Options struct {
	Value, Key, Parameter, Filter Class
	Compile                       func(Classes) (Stage, error)

	// Load returns the schema: the same one, if it has not changed.
	Load      func(context.Context) (*parser.Schema, error)
	Confluent *parser.Confluent
	// RefreshEvery is the time between loads. With zero the schema is loaded once.
	RefreshEvery time.Duration
	// RefuseUnknown makes unknown fields an error.
	RefuseUnknown bool

	Log    *slog.Logger
	Health *health.Tracker
}

// Cache is a delivery.Renderer.
type Cache struct {
	options Options
	current atomic.Pointer[compiled]

	// refreshMu lets one refresh serve all the records that ask for it.
	refreshMu     sync.Mutex
	lastPrompted  time.Time
	outage        error
	rejected      *parser.Schema
	refreshes     atomic.Int64
	failedRefresh atomic.Int64

	versionsMu sync.RWMutex
	versions   map[Classes]*compiled
}

type compiled struct {
	schema  *parser.Schema
	classes Classes
	stage   Stage
	err     error
}

// New returns a cache. Prepare must succeed before it renders.
func New(options Options) *Cache {
	return &Cache{options: options, versions: map[Classes]*compiled{}}
}

func (p *Cache) needsSchema() bool {
	o := &p.options
	return o.Value.needed() || o.Key.needed() || o.Parameter.needed() || o.Filter.needed()
}

// NeedsRegistry reports whether Prepare may use the network.
func (p *Cache) NeedsRegistry() bool { return p.needsSchema() && p.options.Confluent == nil }

// Prepare loads the schema, if a field is read, and compiles against it. An
// error that wraps record.ErrUnavailable is worth another try; any other joins
// the problems with the settings.
func (p *Cache) Prepare(ctx context.Context) error {
	var schema *parser.Schema
	switch {
	case !p.needsSchema():
	case p.options.Confluent != nil:
		return nil // each record names its schema
	default:
		var err error
		if schema, err = p.options.Load(ctx); err != nil {
			return err
		}
	}
	c := p.compile(schema)
	if c.err == nil {
		p.current.Store(c)
	}
	return c.err
}

func (p *Cache) compile(schema *parser.Schema) *compiled {
	c := &compiled{schema: schema}
	find := func(class Class) *parser.Message {
		if !class.needed() {
			return nil
		}
		message, err := schema.Message(class.Name)
		if err != nil {
			c.err = errors.Join(c.err, fmt.Errorf("%s: %w", class.Setting, err))
		}
		return message
	}
	o := &p.options
	c.classes = Classes{Value: find(o.Value), Key: find(o.Key), Parameter: find(o.Parameter), Filter: find(o.Filter)}
	if c.err == nil {
		c.stage, c.err = o.Compile(c.classes)
	}
	return c
}

// Classes returns the messages in use, which are nil if each record names its own.
func (p *Cache) Classes() Classes {
	if c := p.current.Load(); c != nil {
		return c.classes
	}
	return Classes{}
}

// Render implements delivery.Renderer.
func (p *Cache) Render(ctx context.Context, r *record.Rendered) (err error) {
	c := p.current.Load()
	if c == nil {
		c, err = p.forRecord(ctx, &r.Record)
	} else if p.options.RefreshEvery > 0 {
		c, err = p.upToDate(ctx, c, &r.Record)
	}
	if err != nil {
		return err
	}
	err = c.stage(r)
	if err == nil && p.options.RefuseUnknown {
		if fields, _ := p.unknown(c, &r.Record); fields {
			return &record.Failure{Type: record.UnknownFieldsError, Err: errors.New("the record has fields that the schema lacks")}
		}
	}
	if err != nil && p.options.Confluent == nil && parser.HasConfluentPrefix(r.Value) {
		if failure, ok := errors.AsType[*record.Failure](err); ok && failure.Type == record.DeserializationError {
			return record.Undecodable(fmt.Errorf("%w; the value starts with Confluent's prefix, but SCHEMA_REGISTRY_CONFLUENT_URL is not set", failure.Err))
		}
	}
	return err
}

// unknown reports what the record has that its schema lacks.
func (p *Cache) unknown(c *compiled, r *record.Record) (fields, enums bool) {
	class, message := p.options.Value, c.classes.Value
	if message == nil {
		class, message = p.options.Parameter, c.classes.Parameter
	}
	if message == nil {
		class, message = p.options.Filter, c.classes.Filter
	}
	data := r.Value
	if class.OfKey {
		data = r.Key
	}
	if message == nil || len(data) == 0 {
		return false, false
	}
	return message.Unknown(data)
}

// Refreshes returns how many refreshes have worked, and how many have not.
func (p *Cache) Refreshes() (succeeded, failed int64) {
	return p.refreshes.Load(), p.failedRefresh.Load()
}
