package plancache

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/firehose/firehose/record"
)

const (
	// onDemandInterval is the minimum time between refreshes that are caused by records.
	onDemandInterval = 10 * time.Second
	// outageInterval replaces onDemandInterval while the registry is down. It is shorter, because
	// records are waiting.
	outageInterval = 500 * time.Millisecond
)

// KeepFresh refreshes the schema at its interval until ctx is done.
func (c *Cache) KeepFresh(ctx context.Context) {
	if c.options.RefreshEvery == 0 || !c.NeedsRegistry() {
		return
	}
	ticker := time.NewTicker(c.options.RefreshEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		c.refreshMu.Lock()
		err := c.refresh(ctx)
		c.refreshMu.Unlock()
		if err != nil && ctx.Err() == nil {
			c.options.Log.Warn("could not refresh the schema; keeping the old one", "error", err)
		}
	}
}

// refresh loads the schema and compiles against it. The caller must have locked refreshMu. It fails
// only if the registry is unavailable or ctx is done. If the new schema cannot be used, it logs that
// and keeps the old plan.
func (c *Cache) refresh(ctx context.Context) error {
	schema, err := c.options.Load(ctx)
	if err == nil && schema != c.current.Load().schema && schema != c.rejected {
		p := c.compile(schema)
		if err = p.err; err == nil {
			c.current.Store(p)
			c.options.Log.Info("the schema was refreshed")
		} else {
			c.rejected = schema
		}
	}
	if err == nil {
		c.refreshes.Add(1)
		return nil
	}
	c.failedRefreshes.Add(1)
	if errors.Is(err, record.ErrUnavailable) || ctx.Err() != nil {
		return err
	}
	c.options.Log.Error("the refreshed schema cannot be used; keeping the old one", "error", err)
	return nil
}

// upToDate returns the plan for a record. If the record has unknown fields or enum values, its schema
// may be newer than the cached one, so upToDate first refreshes the schema, unless it did so recently.
func (c *Cache) upToDate(ctx context.Context, p *plan, r *record.Record) (*plan, error) {
	fields, enums := c.findUnknown(p, r)
	if !fields && !enums {
		return p, nil
	}
	c.refreshMu.Lock()
	defer c.refreshMu.Unlock()
	if latest := c.current.Load(); latest != p {
		return latest, nil
	}
	since := time.Since(c.lastOnDemand)
	switch {
	case c.outage != nil && since < outageInterval:
		return nil, c.outage
	case c.outage == nil && since < onDemandInterval:
		// The record was produced after the last refresh, so its fields may be in a newer schema. Make
		// it wait for the next refresh, and do not refuse it yet.
		if fields && c.options.RefuseUnknown && r.Timestamp.After(c.lastOnDemand) && r.Timestamp.Before(time.Now()) {
			return nil, fmt.Errorf("the next refresh of the schema is not due yet: %w", record.ErrUnavailable)
		}
		return p, nil
	}
	started := time.Now()
	err := c.refresh(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if c.lastOnDemand, c.outage = started, err; err != nil {
		c.options.Health.Failed(record.Registry, err)
		return nil, err
	}
	c.options.Health.Recovered(record.Registry, 0)
	return c.current.Load(), nil
}
