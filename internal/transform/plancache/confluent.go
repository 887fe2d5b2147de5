package plancache

import (
	"context"
	"errors"

	"github.com/firehose/firehose/parser"
	"github.com/firehose/firehose/record"
)

// maxVersions limits the number of cached plans. There is one for each combination of schemas that
// records have named.
const maxVersions = 1024

// forRecord returns the plan for the schemas that the record's Confluent prefixes name.
func (c *Cache) forRecord(ctx context.Context, r *record.Record) (*plan, error) {
	classes, err := c.classesOf(ctx, r)
	if errors.Is(err, record.ErrUnavailable) {
		c.options.Health.Failed(record.Registry, err)
	}
	if err != nil {
		return nil, err
	}
	c.options.Health.Recovered(record.Registry, 5*outageInterval)

	c.versionsMu.RLock()
	versions := c.versions
	p := versions[classes]
	c.versionsMu.RUnlock()
	if p == nil {
		p = &plan{classes: classes}
		p.stage, p.err = c.options.Compile(classes)
		c.versionsMu.Lock()
		if len(versions) >= maxVersions {
			clear(versions)
		}
		versions[classes] = p
		c.versionsMu.Unlock()
	}
	if p.err != nil {
		return nil, record.Invalid(p.err)
	}
	return p, nil
}

func (c *Cache) classesOf(ctx context.Context, r *record.Record) (classes Classes, err error) {
	o := &c.options
	var value, key *parser.Message
	readsValue := func(p Class) bool { return p.needed() && !p.OfKey }
	if r.Value != nil && (readsValue(o.Value) || readsValue(o.Parameter) || readsValue(o.Filter)) {
		if value, err = o.Confluent.Message(ctx, r.Value); err != nil {
			return classes, err
		}
	}
	if (o.Key.needed() || o.Value.OfKey || o.Parameter.OfKey || o.Filter.OfKey || r.Value == nil) && parser.HasConfluentPrefix(r.Key) {
		// Other errors are ignored: a key such as a big-endian number can look as if it had a prefix,
		// and is then read without a schema.
		if key, err = o.Confluent.Message(ctx, r.Key); errors.Is(err, record.ErrUnavailable) || ctx.Err() != nil {
			return classes, err
		}
	}
	pick := func(p Class) *parser.Message {
		switch {
		case !p.needed():
			return nil
		case p.OfKey || r.Value == nil:
			return key
		}
		return value
	}
	return Classes{
		Value: pick(o.Value), Key: pick(o.Key), Parameter: pick(o.Parameter), Filter: pick(o.Filter),
		PerRecord: true, Tombstone: r.Value == nil,
	}, nil
}

// ClassesOf returns the classes that a record is read with.
func (c *Cache) ClassesOf(ctx context.Context, r *record.Record) (Classes, error) {
	if p := c.current.Load(); p != nil {
		return p.classes, nil
	}
	return c.classesOf(ctx, r)
}
