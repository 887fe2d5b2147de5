package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/record"
)

const (
	// channelSize is small because what waits in sarama is outside the buffer's limit.
	channelSize = 128
	// Records are offered in chunks, so that batches are full and senders are woken seldom.
	chunkRecords = 500
	chunkBytes   = 1 << 20
)

// errNoRoom ends a fetch whose records the buffer cannot take. They are fetched
// again later: keeping them would let memory grow with the number of partitions.
var errNoRoom = errors.New("the buffer is full")

// errPastEnd ends a fetch that has gone beyond the end of a drain.
var errPastEnd = errors.New("past the end")

// read offers the partition's records until ctx is done or a drain is at its end.
func (c *claim) read(ctx context.Context) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	for failures := 0; ctx.Err() == nil && c.next < c.end; {
		from := c.next
		err := c.fetch(ctx)
		if errors.Is(err, sarama.ErrOffsetOutOfRange) {
			err = c.skipGap()
		}
		if c.next > from {
			failures = 0
		}
		switch {
		case err == nil || ctx.Err() != nil:
			continue
		case errors.Is(err, errPastEnd):
			c.pass(c.end)
			continue
		case errors.Is(err, errNoRoom):
			c.awaitRoom(ctx)
			continue
		case errors.Is(err, errTruncated):
			return err
		case errors.Is(err, sarama.ErrDecompressedBatchTooLarge) && c.reader != c.source.reader:
			return c.stopAtLargeBatch(ctx)
		case errors.Is(err, sarama.ErrDecompressedBatchTooLarge):
			// That fails a whole fetch, of many batches and partitions. Reading each
			// partition alone, a batch at a time, finds the one at fault.
			if c.reader, err = c.source.newReader(1); err != nil {
				return err
			}
		case !errors.Is(err, record.ErrUnavailable): // the plan cache reports its own waits
			c.source.reportError(err)
		}
		failures++
		reconnect.Sleep(ctx, failures)
	}
	c.atEnd.Store(c.next >= c.end)
	return nil
}

// stopAtLargeBatch sees the records before the batch through, and names it.
func (c *claim) stopAtLargeBatch(ctx context.Context) error {
	c.stream.End()
	select {
	case <-ctx.Done():
		return nil
	case <-c.stream.Done():
	}
	return fmt.Errorf("stopped at topic %s, partition %d, offset %d: the next batch inflates to more than %d MiB; "+
		"to get past it, move the group's offset beyond that batch", c.topic, c.partition, c.next, kafkaclient.MaxDecompressedBatchBytes>>20)
}

func (c *claim) skipGap() error {
	oldest, newest, err := kafkaclient.Bounds(c.source.control, c.topic, c.partition)
	switch {
	case err != nil:
		return err
	case c.next > newest:
		return errTruncated
	case c.next >= oldest:
		return sarama.ErrOffsetOutOfRange // the brokers disagree for the moment
	}
	c.reportGap(c.next, oldest)
	c.pass(oldest)
	return nil
}

func (c *claim) pass(offset int64) {
	c.next = offset
	c.stream.Pass(offset)
}

const (
	idleCheck     = 500 * time.Millisecond
	caughtUpCheck = 5 * time.Second
	// lagCheck is how often a paused partition's end is asked for, as no fetch tells it.
	lagCheck = 2 * time.Second
)

func (c *claim) awaitRoom(ctx context.Context) {
	for {
		if _, more := c.stream.Offer(nil); more {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-c.stream.Room():
		case <-time.After(lagCheck):
			c.refreshHighWater()
		}
	}
}

func (c *claim) refreshHighWater() {
	if newest, err := c.source.control.GetOffset(c.topic, c.partition, sarama.OffsetNewest); err == nil {
		c.highWater.Store(newest)
	}
}

// fetch reads from c.next until there is a reason to start afresh.
func (c *claim) fetch(ctx context.Context) error {
	consumer, err := c.reader.ConsumePartition(c.topic, c.partition, c.next)
	if err != nil {
		return err
	}
	defer func() {
		consumer.AsyncClose()
		for range consumer.Errors() { // closed once sarama has let go of the partition
		}
	}()
	ticker := time.NewTicker(idleCheck)
	defer ticker.Stop()
	var chunk chunk
	lastSeen, lastLagCheck := c.next, time.Now()
	for c.next < c.end {
		// An error is about what comes after the messages that still wait.
		failures := consumer.Errors()
		if len(consumer.Messages()) > 0 {
			failures = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case message, open := <-consumer.Messages():
			if !open {
				return kafkaclient.FirstError(consumer)
			}
			cutShort := chunk.fill(ctx, c, message, consumer.Messages())
			c.highWater.Store(max(c.highWater.Load(), consumer.HighWaterMarkOffset()))
			if err := c.offer(consumer, chunk.items); err != nil {
				return err
			}
			if cutShort != nil {
				return cutShort
			}
		case <-c.stream.Room():
			_ = c.offer(consumer, nil) // nothing offered, so nothing refused
		case failure, open := <-failures:
			if !open {
				return sarama.ErrClosedClient
			}
			if errors.Is(failure, sarama.ErrOffsetOutOfRange) || errors.Is(failure, sarama.ErrDecompressedBatchTooLarge) {
				return failure.Err
			}
			c.source.reportError(failure) // sarama tries again by itself
		case now := <-ticker.C:
			c.highWater.Store(max(c.highWater.Load(), consumer.HighWaterMarkOffset()))
			if consumer.IsPaused() && now.Sub(lastLagCheck) >= lagCheck {
				lastLagCheck = now
				c.refreshHighWater()
			} else if !consumer.IsPaused() && c.next == lastSeen && c.next < c.highWater.Load() {
				c.pass(kafkaclient.SkipMarkers(c.source.control, c.topic, c.partition, c.next))
			}
			// Each wake costs an idle worker more than all else that it does.
			if lastSeen = c.next; c.next >= c.highWater.Load() {
				ticker.Reset(caughtUpCheck)
			} else {
				ticker.Reset(idleCheck)
			}
		}
	}
	return nil
}

// offer hands items to the engine, and pauses or resumes as it asks.
func (c *claim) offer(consumer sarama.PartitionConsumer, items []*delivery.Item) error {
	defer clear(items)
	if len(items) > 0 {
		c.next = items[len(items)-1].Offset() + 1
	}
	taken, more := c.stream.Offer(items)
	if more {
		consumer.Resume()
	} else {
		consumer.Pause()
	}
	if taken < len(items) {
		c.next = items[taken].Offset()
		return errNoRoom
	}
	return nil
}

// chunk holds the buffers of one partition's reader.
type chunk struct {
	messages []*sarama.ConsumerMessage
	items    []*delivery.Item
	record   record.Record
}

// fill prepares the first message and those that have come after it. It stops
// with an error at a drain's end, or at a record whose schema has to be waited for.
func (k *chunk) fill(ctx context.Context, c *claim, first *sarama.ConsumerMessage, more <-chan *sarama.ConsumerMessage) error {
	k.items, k.messages = k.items[:0], append(k.messages[:0], first)
	defer func() {
		clear(k.messages[:cap(k.messages)])
		clear(k.record.Headers[:cap(k.record.Headers)])
		k.record.Key, k.record.Value = nil, nil
	}()
	for size := 0; size < chunkBytes; k.messages = k.messages[:0] {
		// Emptying the channel first wakes its writer once, not once a record.
		for n := min(len(more), chunkRecords-len(k.items)-len(k.messages)); n > 0; n-- {
			k.messages = append(k.messages, <-more)
		}
		if len(k.messages) == 0 {
			break
		}
		for _, message := range k.messages {
			if message.Offset >= c.end {
				return errPastEnd
			}
			if message.Offset < c.next {
				continue
			}
			kafkaclient.SetRecord(&k.record, message)
			item, err := c.source.engine.Prepare(ctx, &k.record)
			if err != nil {
				return err
			}
			k.items = append(k.items, item)
			size += item.Size()
		}
	}
	return nil
}
