package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
)

// claim is a partition that this member owns. It exists from the moment its start offset is known
// until its last commit.
type claim struct {
	partitionID
	source  *Source
	session sarama.ConsumerGroupSession
	stream  *delivery.Stream
	reader  sarama.Consumer
	// readLock is the partition's entry in Source.readLocks.
	readLock *sync.Mutex
	// next is the offset to read next. end is the offset at which reading stops with ExitAtEnd. Only
	// the goroutine that reads the partition uses them.
	next, end                int64
	highWatermark, committed atomic.Int64
	atEnd                    atomic.Bool
	released                 chan struct{}
}

// handler receives sarama's calls for a session of the consumer group.
type handler struct{ *Source }

func (h handler) Setup(sarama.ConsumerGroupSession) error {
	if !h.joined.Swap(true) {
		h.Log.Info("joined the group", "group", h.Group)
	}
	return nil
}

func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

// ConsumeClaim runs one partition until the group revokes it or the worker stops.
func (h handler) ConsumeClaim(session sarama.ConsumerGroupSession, owned sarama.ConsumerGroupClaim) error {
	id := partitionID{owned.Topic(), owned.Partition()}
	h.group.Pause(map[string][]int32{id.topic: {id.partition}})
	ownership, endOwnership := context.WithCancelCause(session.Context())
	defer endOwnership(nil)
	h.readers.Go(func() {
		for range owned.Messages() { // sarama closes this channel when a cooperative rebalance revokes the partition
		}
		endOwnership(errRevoked)
	})
	reading, stopReading := context.WithCancel(ownership)
	defer stopReading()
	defer context.AfterFunc(h.stopping, stopReading)()

	if c := h.begin(reading, session, id); c != nil {
		h.readers.Go(func() {
			if err := c.consume(reading); errors.Is(err, errTruncated) {
				endOwnership(err) // this ends the session, and the next session finds a new start offset
			} else if err != nil {
				h.stop(err)
			}
		})
		<-reading.Done()
		c.release()
	}
	// sarama ends the session when any ConsumeClaim returns. Wait here, because other claims may still
	// be draining and need the session to commit.
	<-ownership.Done()
	return nil
}

var (
	errRevoked   = errors.New("the partition was revoked")
	errTruncated = errors.New("the partition ends before the offset that was to be read")
)

// begin finds the partition's start offset, commits it if it is new, and registers the claim. It
// returns nil if ctx ends first.
func (s *Source) begin(ctx context.Context, session sarama.ConsumerGroupSession, id partitionID) *claim {
	c := &claim{partitionID: id, source: s, session: session, reader: s.reader, end: math.MaxInt64, released: make(chan struct{})}
	for failures := 1; ; failures++ {
		err := c.findStart()
		if err == nil {
			break
		}
		if errors.Is(err, errNoOffset) {
			s.stop(err)
		} else if !rebalancing(err) {
			s.reportError(err)
		}
		if !reconnectBackoff.Sleep(ctx, failures) {
			return nil
		}
	}

	if !s.register(ctx, c) {
		return nil
	}
	s.Log.Info("partition assigned", "topic", id.topic, "partition", id.partition, "offset", c.next)
	return c
}

// register opens the claim's stream and adds the claim to the source. It returns false if the source
// is stopping or ctx is done, because Run may already have finished waiting for the claims.
func (s *Source) register(ctx context.Context, c *claim) bool {
	id := c.partitionID
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil || ctx.Err() != nil {
		return false
	}
	if s.ExitAtEnd {
		c.end = s.ends[id]
	}
	if s.readLocks[id] == nil {
		s.readLocks[id] = new(sync.Mutex)
	}
	c.readLock = s.readLocks[id]
	c.stream = s.engine.Open(delivery.StreamOptions{Topic: id.topic, Partition: id.partition, Start: c.next})
	s.claims[id] = c
	return true
}

var errNoOffset = errors.New("has no committed offset, and SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET is none")

// findStart sets the offset at which reading starts. If the group has no valid offset, findStart
// commits the start at once. Otherwise, after a crash before the first commit, the next start would
// skip the records that were produced in between.
func (c *claim) findStart() error {
	s := c.source
	offsets, err := s.fetchCommitted(c.partitionID)
	if err != nil {
		return err
	}
	committed := offsets[c.partitionID]
	oldest, newest, err := kafkaclient.Bounds(s.control, c.topic, c.partition)
	if err != nil {
		return err
	}
	c.committed.Store(committed)
	c.highWatermark.Store(newest)
	// A partition that was created after the worker started is read from its oldest record, so that
	// none of its records is skipped.
	isNew := int(c.partition) >= s.initialPartitions[c.topic]
	switch {
	case committed >= oldest && committed <= newest:
		c.next = committed
		return nil
	case committed >= 0 || isNew:
		c.next = oldest
	case s.Client.RequireOffset:
		return fmt.Errorf("topic %s, partition %d %w", c.topic, c.partition, errNoOffset)
	case s.Client.Config.Consumer.Offsets.Initial == sarama.OffsetOldest:
		c.next = oldest
	default:
		c.next = newest
	}
	if err := s.commit(c); err != nil {
		return err
	}
	if committed >= 0 {
		c.reportGap(committed, oldest)
	}
	return nil
}

func (c *claim) reportGap(wanted, oldest int64) {
	gap := max(0, oldest-wanted)
	c.source.gaps.Add(gap)
	c.source.Log.Error("offset out of range; resuming at the oldest record",
		"topic", c.topic, "partition", c.partition, "offset", wanted, "oldest", oldest, "gap", gap)
}

// release drains the partition, makes its last commit, and removes the claim from the source.
func (c *claim) release() {
	s := c.source
	sessionEnded := c.session.Context().Done()
	c.stream.Drain()
	for done := false; !done; {
		select {
		case <-c.stream.Done():
			done = true
		case <-sessionEnded:
			if sessionEnded = nil; !keepsPartitions(context.Cause(c.session.Context())) {
				c.stream.Abort()
			}
		}
	}
	err := s.commitLast(c)
	if err != nil {
		err = fmt.Errorf("the last commit of topic %s, partition %d failed, so records from offset %d will be sent again: %w",
			c.topic, c.partition, c.committed.Load(), err)
		s.Log.Warn("partition lost", "error", err)
	} else {
		s.Log.Info("partition released", "topic", c.topic, "partition", c.partition, "offset", c.committed.Load())
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil && err != nil {
		s.lastCommitErr = err
	}
	delete(s.claims, c.partitionID)
	close(c.released)
}

// keepsPartitions reports whether the member still owns its partitions after its session ended for
// this cause. After any other cause, the group may already have given them to another member.
func keepsPartitions(cause error) bool {
	for _, orderly := range []error{
		errStopping, errTopicsChanged, sarama.ErrRebalanceInProgress,
		sarama.ErrSessionPartitionCountChanged, sarama.ErrSessionConsumeClaimExited,
	} {
		if errors.Is(cause, orderly) {
			return true
		}
	}
	return false
}
