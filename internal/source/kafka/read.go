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
	// channelSize is small because messages that wait in sarama's channel do not count towards the buffer's limit.
	channelSize = 128
	// Records are offered to the engine in chunks, so that batches are full and senders are woken less often.
	chunkRecords = 500
	chunkBytes   = 1 << 20
)

// errNoRoom ends a fetch when the buffer has no room for its records. They are fetched again later,
// because keeping them would let memory grow with the number of partitions.
var errNoRoom = errors.New("the buffer is full")

// errPastEnd ends a fetch that has reached the offset at which ExitAtEnd stops reading.
var errPastEnd = errors.New("past the end")

// consume offers the partition's records to the engine, until ctx is done or, with ExitAtEnd, the end
// offset is reached.
func (c *claim) consume(ctx context.Context) error {
	c.readLock.Lock()
	defer c.readLock.Unlock()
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
			c.skipTo(c.end)
			continue
		case errors.Is(err, errNoRoom):
			c.awaitRoom(ctx)
			continue
		case errors.Is(err, errTruncated):
			return err
		case errors.Is(err, sarama.ErrDecompressedBatchTooLarge) && c.reader != c.source.reader:
			return c.stopAtLargeBatch(ctx)
		case errors.Is(err, sarama.ErrDecompressedBatchTooLarge):
			// This error fails a whole fetch, which covers many batches and partitions. To find the
			// batch that is too large, read this partition alone, one batch at a time.
			if c.reader, err = c.source.newReader(1); err != nil {
				return err
			}
		case !errors.Is(err, record.ErrUnavailable): // the plan cache reports that error itself
			c.source.reportError(err)
		}
		failures++
		reconnectBackoff.Sleep(ctx, failures)
	}
	c.atEnd.Store(c.next >= c.end)
	return nil
}

// stopAtLargeBatch waits until the records before the large batch are settled, and then returns an
// error that says where the batch is.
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

// skipGap continues at the oldest record, after Kafka has deleted the offset that was to be read next.
func (c *claim) skipGap() error {
	oldest, newest, err := kafkaclient.Bounds(c.source.control, c.topic, c.partition)
	switch {
	case err != nil:
		return err
	case c.next > newest:
		return errTruncated
	case c.next >= oldest:
		return sarama.ErrOffsetOutOfRange // the brokers disagree about the range for now, so try again
	}
	c.reportGap(c.next, oldest)
	c.skipTo(oldest)
	return nil
}

func (c *claim) skipTo(offset int64) {
	c.next = offset
	c.stream.Pass(offset)
}

const (
	idleCheck     = 500 * time.Millisecond
	caughtUpCheck = 5 * time.Second
	// lagCheck is how often the high watermark of a paused partition is requested. Other partitions
	// get it with each fetch.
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
			c.refreshHighWatermark()
		}
	}
}

func (c *claim) refreshHighWatermark() {
	if newest, err := c.source.control.GetOffset(c.topic, c.partition, sarama.OffsetNewest); err == nil {
		c.highWatermark.Store(newest)
	}
}

// fetch reads from c.next with one partition consumer. It returns when ctx is done, at the end offset,
// or with an error that needs a new consumer.
func (c *claim) fetch(ctx context.Context) error {
	consumer, err := c.reader.ConsumePartition(c.topic, c.partition, c.next)
	if err != nil {
		return err
	}
	defer func() {
		consumer.AsyncClose()
		for range consumer.Errors() { // sarama closes this channel once it has released the partition
		}
	}()
	ticker := time.NewTicker(idleCheck)
	defer ticker.Stop()
	var chunk chunk
	lastSeen, lastLagCheck := c.next, time.Now()
	for c.next < c.end {
		// Take the waiting messages first, because an error concerns the offsets after them.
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
			fillErr := chunk.fill(ctx, c, message, consumer.Messages())
			c.highWatermark.Store(max(c.highWatermark.Load(), consumer.HighWaterMarkOffset()))
			if err := c.offer(consumer, chunk.items); err != nil {
				return err
			}
			if fillErr != nil {
				return fillErr
			}
		case <-c.stream.Room():
			_ = c.offer(consumer, nil) // this only resumes the consumer; an empty offer cannot fail
		case failure, open := <-failures:
			if !open {
				return sarama.ErrClosedClient
			}
			if errors.Is(failure, sarama.ErrOffsetOutOfRange) || errors.Is(failure, sarama.ErrDecompressedBatchTooLarge) {
				return failure.Err
			}
			c.source.reportError(failure) // sarama retries by itself
		case now := <-ticker.C:
			c.highWatermark.Store(max(c.highWatermark.Load(), consumer.HighWaterMarkOffset()))
			if consumer.IsPaused() && now.Sub(lastLagCheck) >= lagCheck {
				lastLagCheck = now
				c.refreshHighWatermark()
			} else if !consumer.IsPaused() && c.next == lastSeen && c.next < c.highWatermark.Load() {
				c.skipTo(kafkaclient.SkipMarkers(c.source.control, c.topic, c.partition, c.next))
			}
			// Waking up is the largest CPU cost of an idle worker, so check less often when there is no lag.
			if lastSeen = c.next; c.next >= c.highWatermark.Load() {
				ticker.Reset(caughtUpCheck)
			} else {
				ticker.Reset(idleCheck)
			}
		}
	}
	return nil
}

// offer passes items to the engine, and pauses or resumes the consumer as the engine asks.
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

// chunk contains the buffers that one partition's reader reuses.
type chunk struct {
	messages []*sarama.ConsumerMessage
	items    []*delivery.Item
	record   record.Record
}

// fill renders the first message, and the messages that already wait in more, into k.items. It stops
// with an error at the end offset of ExitAtEnd, or at a record whose schema is not available yet.
func (k *chunk) fill(ctx context.Context, c *claim, first *sarama.ConsumerMessage, more <-chan *sarama.ConsumerMessage) error {
	k.items, k.messages = k.items[:0], append(k.messages[:0], first)
	defer func() {
		clear(k.messages[:cap(k.messages)])
		clear(k.record.Headers[:cap(k.record.Headers)])
		k.record.Key, k.record.Value = nil, nil
	}()
	for size := 0; size < chunkBytes; k.messages = k.messages[:0] {
		// Take all waiting messages before rendering any, so that sarama's goroutine is woken once and
		// not for each record.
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
