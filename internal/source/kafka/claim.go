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

// claim is a partition from when its start is known until its last commit.
type claim struct {
	partitionID
	source  *Source
	session sarama.ConsumerGroupSession
	stream  *delivery.Stream
	reader  sarama.Consumer
	turn    *sync.Mutex
	// next is the offset to read next, and end where a drain ends. Only the reader uses them.
	next, end            int64
	highWater, committed atomic.Int64
	atEnd                atomic.Bool
	released             chan struct{}
}

type handler struct{ *Source }

func (h handler) Setup(sarama.ConsumerGroupSession) error {
	if !h.joined.Swap(true) {
		h.Log.Info("joined the group", "group", h.Group)
	}
	return nil
}

func (handler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

// ConsumeClaim owns a partition until it is taken away or the worker stops.
func (h handler) ConsumeClaim(session sarama.ConsumerGroupSession, owned sarama.ConsumerGroupClaim) error {
	id := partitionID{owned.Topic(), owned.Partition()}
	h.group.Pause(map[string][]int32{id.topic: {id.partition}})
	ours, letGo := context.WithCancelCause(session.Context())
	defer letGo(nil)
	h.readers.Go(func() {
		for range owned.Messages() { // closing it is how a cooperative rebalance takes a partition
		}
		letGo(errRevoked)
	})
	reading, stopReading := context.WithCancel(ours)
	defer stopReading()
	defer context.AfterFunc(h.stopping, stopReading)()

	if c := h.begin(reading, session, id); c != nil {
		h.readers.Go(func() {
			if err := c.read(reading); errors.Is(err, errTruncated) {
				letGo(err) // which ends the session, and the next one finds a new start
			} else if err != nil {
				h.stop(err)
			}
		})
		<-reading.Done()
		c.release()
	}
	// Returning early would end the session under the claims that are still draining.
	<-ours.Done()
	return nil
}

var (
	errRevoked   = errors.New("the partition was taken away")
	errTruncated = errors.New("the partition ends before the offset that was to be read")
)

// begin finds and stores the partition's start. It returns nil if ctx ends first.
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
		if !reconnect.Sleep(ctx, failures) {
			return nil
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil || ctx.Err() != nil {
		return nil // the stop may no longer be waiting for claims
	}
	if s.ExitAtEnd {
		c.end = s.ends[id]
	}
	if s.readTurns[id] == nil {
		s.readTurns[id] = new(sync.Mutex)
	}
	c.turn = s.readTurns[id]
	c.stream = s.engine.Open(delivery.StreamOptions{Topic: id.topic, Partition: id.partition, Start: c.next})
	s.claims[id] = c
	s.Log.Info("partition assigned", "topic", id.topic, "partition", id.partition, "offset", c.next)
	return c
}

var errNoOffset = errors.New("has no committed offset, and SOURCE_KAFKA_CONSUMER_CONFIG_AUTO_OFFSET_RESET is none")

// findStart stores the start at once if the group has none: otherwise a crash
// before the first commit would skip what was produced in between.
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
	c.highWater.Store(newest)
	isNew := int(c.partition) >= s.atStart[c.topic]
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

// release drains the partition, commits, and lets go.
func (c *claim) release() {
	s := c.source
	lost := c.session.Context().Done()
	c.stream.Drain()
	for done := false; !done; {
		select {
		case <-c.stream.Done():
			done = true
		case <-lost:
			if lost = nil; !stillOurs(context.Cause(c.session.Context())) {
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
		s.uncommitted = err
	}
	delete(s.claims, c.partitionID)
	close(c.released)
}

// stillOurs reports whether a session that ended for this cause keeps its
// partitions until it lets go. After any other, the group may have moved on.
func stillOurs(cause error) bool {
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
