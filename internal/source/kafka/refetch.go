package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/record"
)

const (
	// At most maxRefetches partitions are fetched again at once, each in responses of refetchBytes.
	// This limits the second reader's memory, and the workspaces that it takes from live traffic.
	maxRefetches = 2
	refetchBytes = 1 << 20
)

// refetcher is a connection to each broker, for one refetch at a time.
type refetcher map[int32]*kafkaclient.Fetcher

// refetchers lends out refetchers in the order in which they are asked for.
type refetchers struct {
	config *sarama.Config
	idle   chan refetcher
}

func newRefetchers(config *sarama.Config) *refetchers {
	r := &refetchers{config: config, idle: make(chan refetcher, maxRefetches)}
	for range maxRefetches {
		r.idle <- refetcher{}
	}
	return r
}

func (r *refetchers) close() {
	for range maxRefetches {
		for _, fetcher := range <-r.idle {
			fetcher.Close()
		}
	}
}

// refetch is the partition's second reader. It fetches parked records for as long as the engine wants some.
func (c *claim) refetch(ctx context.Context) error {
	layout := c.source.prefetcher.layoutOf(c.feed)
	for failures := 0; ctx.Err() == nil; {
		plan := c.stream.NextRefetch()
		if plan == nil {
			return nil
		}
		var err error
		if layout == nil {
			layout, err = c.source.requests.layout.ask(c.Topic)
		}
		if err == nil {
			err = c.refetchOnce(ctx, layout, plan)
		}
		switch {
		case err == nil || ctx.Err() != nil:
			failures = 0
			continue
		case errors.Is(err, errStartAgain):
			return err
		case errors.Is(err, kafkaclient.ErrBatchTooLarge):
			return c.largeBatchError(plan.From)
		case !errors.Is(err, record.ErrUnavailable) && failures >= quietFailures:
			c.source.reportError(fmt.Errorf("fetch of parked records of topic %s, partition %d: %w", c.Topic, c.Partition, err))
		}
		layout, failures = nil, failures+1
		reconnectBackoff.Sleep(ctx, failures)
	}
	return nil
}

func (c *claim) refetchOnce(ctx context.Context, layout *kafkaclient.Layout, plan *delivery.Refetch) error {
	s := c.source
	var fetchers refetcher
	select {
	case fetchers = <-s.refetchers.idle:
		defer func() { s.refetchers.idle <- fetchers }()
	case <-ctx.Done():
		return nil
	}
	node, settings := layout.Leaders[c.partitionID].Node, s.Client.Config.Consumer.Fetch
	if fetchers[node] == nil {
		fetchers[node] = kafkaclient.NewFetcher(s.refetchers.config)
	}
	fetched := fetchers[node].FetchFromLeader(ctx, layout, kafkaclient.FetchPartition{
		PartitionID: c.partitionID, TopicID: c.origin.TopicID, Offset: plan.From, MaxBytes: int(min(refetchBytes, settings.Default, settings.MaxBytes)),
	})
	switch {
	case errors.Is(fetched.Err, sarama.ErrOffsetOutOfRange):
		return c.skipDeleted(plan)
	case fetched.Err != nil:
		return fetched.Err
	case fetched.Chunk.Size() == 0:
		return errNothingFetched
	}
	for from, wantsMore := plan.From, true; wantsMore && fetched.Chunk.Size() > 0; {
		w := s.workspaces.take(ctx, &fetched.Chunk)
		if w == nil {
			return nil
		}
		var err error
		from, err = c.prepare(ctx, w, &fetched.Chunk, span{from: from, end: plan.To, bytes: offerBytes, wants: plan.Wants})
		wantsMore = c.stream.OfferRefetched(plan, w.items, from) && from < plan.To
		if s.workspaces.put(w); err != nil {
			return err
		}
	}
	return nil
}

// errNothingFetched follows a response that a quota has emptied, or a new leader that does not show all records yet.
var errNothingFetched = errors.New("the broker has sent no records")

// skipDeleted reports the parked records that retention has deleted, and moves the refetch past them.
func (c *claim) skipDeleted(plan *delivery.Refetch) error {
	oldest, err := c.source.requests.oldest.ask(c.partitionID)
	if err != nil || oldest <= plan.From {
		return cmp.Or(err, error(sarama.ErrOffsetOutOfRange))
	}
	c.stream.OfferRefetched(plan, nil, oldest)
	// Several parked keys can lose the same offsets, and the main reader reports those beyond the refetch.
	if from, to := max(plan.From, c.gapEnd), min(oldest, plan.To); from < to {
		c.gapEnd = to
		c.reportGap(from, to)
	}
	return nil
}
