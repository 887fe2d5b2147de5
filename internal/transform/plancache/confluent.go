package plancache

import (
	"context"
	"errors"

	"github.com/firehose/firehose/parser"
	"github.com/firehose/firehose/record"
)

// maxVersions bounds the plans that are kept, one for each set of schemas seen.
const maxVersions = 1024

// forRecord returns the stage for the schemas that the record's prefixes name.
func (p *Cache) forRecord(ctx context.Context, r *record.Record) (*compiled, error) {
	classes, err := p.classesOf(ctx, r)
	if errors.Is(err, record.ErrUnavailable) {
		p.options.Health.Failed(record.Registry, err)
	}
	if err != nil {
		return nil, err
	}
	p.options.Health.Recovered(record.Registry, 5*outageInterval)

	p.versionsMu.RLock()
	c := p.versions[classes]
	p.versionsMu.RUnlock()
	if c == nil {
		c = &compiled{classes: classes}
		c.stage, c.err = p.options.Compile(classes)
		p.versionsMu.Lock()
		if len(p.versions) >= maxVersions {
			clear(p.versions)
		}
		p.versions[classes] = c
		p.versionsMu.Unlock()
	}
	if c.err != nil {
		return nil, record.Invalid(c.err)
	}
	return c, nil
}

func (p *Cache) classesOf(ctx context.Context, r *record.Record) (classes Classes, err error) {
	o := &p.options
	var value, key *parser.Message
	readsValue := func(c Class) bool { return c.needed() && !c.OfKey }
	if r.Value != nil && (readsValue(o.Value) || readsValue(o.Parameter) || readsValue(o.Filter)) {
		if value, err = o.Confluent.Message(ctx, r.Value); err != nil {
			return classes, err
		}
	}
	if (o.Key.needed() || o.Value.OfKey || o.Parameter.OfKey || o.Filter.OfKey || r.Value == nil) && parser.HasConfluentPrefix(r.Key) {
		// A key that only looks prefixed, such as a big-endian number, is read without a schema.
		if key, err = o.Confluent.Message(ctx, r.Key); errors.Is(err, record.ErrUnavailable) || ctx.Err() != nil {
			return classes, err
		}
	}
	pick := func(c Class) *parser.Message {
		switch {
		case !c.needed():
			return nil
		case c.OfKey || r.Value == nil:
			return key
		}
		return value
	}
	return Classes{
		Value: pick(o.Value), Key: pick(o.Key), Parameter: pick(o.Parameter), Filter: pick(o.Filter),
		PerRecord: true, Tombstone: r.Value == nil,
	}, nil
}
