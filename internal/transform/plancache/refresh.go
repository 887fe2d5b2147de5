package plancache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/firehose/firehose/record"
)

const (
	// promptInterval is the least time between refreshes that records prompt.
	promptInterval = 10 * time.Second
	// outageInterval is that time while the registry is down, and records wait for it.
	outageInterval = 500 * time.Millisecond
)

// KeepFresh refreshes the schema at its interval until ctx is done.
func (p *Cache) KeepFresh(ctx context.Context) {
	if p.options.RefreshEvery == 0 || !p.NeedsRegistry() {
		return
	}
	ticker := time.NewTicker(p.options.RefreshEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		p.refreshMu.Lock()
		err := p.refresh(ctx)
		p.refreshMu.Unlock()
		if err != nil && ctx.Err() == nil {
			p.options.Log.Warn("could not refresh the schema; keeping the old one", "error", err)
		}
	}
}

// refresh is called with refreshMu held. It fails only if the registry is out
// of reach: a schema that does not compile is reported, and the old plan kept.
func (p *Cache) refresh(ctx context.Context) error {
	schema, err := p.options.Load(ctx)
	if err == nil && schema != p.current.Load().schema && schema != p.rejected {
		c := p.compile(schema)
		if err = c.err; err == nil {
			p.current.Store(c)
			p.options.Log.Info("the schema was refreshed")
		} else {
			p.rejected = schema
		}
	}
	if err == nil {
		p.refreshes.Add(1)
		return nil
	}
	p.failedRefresh.Add(1)
	if errors.Is(err, record.ErrUnavailable) || ctx.Err() != nil {
		return err
	}
	p.options.Log.Error("the refreshed schema cannot be used; keeping the old one", "error", err)
	return nil
}

// upToDate refreshes the schema first if the record seems to be newer than it.
func (p *Cache) upToDate(ctx context.Context, c *compiled, r *record.Record) (*compiled, error) {
	fields, enums := p.unknown(c, r)
	if !fields && !enums {
		return c, nil
	}
	p.refreshMu.Lock()
	defer p.refreshMu.Unlock()
	if latest := p.current.Load(); latest != c {
		return latest, nil
	}
	since := time.Since(p.lastPrompted)
	switch {
	case p.outage != nil && since < outageInterval:
		return nil, p.outage
	case p.outage == nil && since < promptInterval:
		// To refuse a record on a schema that is older than it could be a mistake.
		if fields && p.options.RefuseUnknown && r.Timestamp.After(p.lastPrompted) && r.Timestamp.Before(time.Now()) {
			return nil, fmt.Errorf("the next refresh of the schema is not due yet: %w", record.ErrUnavailable)
		}
		return c, nil
	}
	started := time.Now()
	err := p.refresh(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if p.lastPrompted, p.outage = started, err; err != nil {
		p.options.Health.Failed(record.Registry, err)
		return nil, err
	}
	p.options.Health.Recovered(record.Registry, 0)
	return p.current.Load(), nil
}
