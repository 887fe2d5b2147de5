package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkafetch"
)

// broker is the feeds that are fetched from one broker. The prefetcher's lock guards it.
type broker struct {
	address   string
	feeds     map[*feed]struct{}
	wake      chan struct{}
	isStarted bool
	// held is the memory of its feeds' chunks.
	held int
	// isShort reports whether a feed with a backlog has nothing to read because the budget is used up.
	isShort bool
	// latency is how long the broker lately takes to begin an answer that it does not have to wait for.
	latency time.Duration
	// fetches counts the responses, and fetchedAt is when the last one came.
	fetches   int64
	fetchedAt time.Time
	// grewAt is when the broker last got another feed.
	grewAt time.Time
}

func (b *broker) signal() {
	if b != nil {
		signal(b.wake)
	}
}

const (
	// A response is as large as its broker could send at targetBytesPerSecond in one round trip, so that a distant
	// broker keeps the readers busy and a near one costs little memory. It is at least minResponse, if the budget allows.
	targetBytesPerSecond = 100 << 20
	minResponse          = 1 << 20
	// minPartitionBytes keeps a response from being cut into many small parts. The partitions take turns instead.
	minPartitionBytes = 64 << 10
	// busyWait is the longest that a broker may wait for records while another of its partitions is about to need more.
	busyWait = 20 * time.Millisecond
)

// fetchFrom sends one request after another to a broker. The next is in flight while the readers work on the last.
func (p *prefetcher) fetchFrom(ctx context.Context, b *broker) {
	fetcher := kafkafetch.NewFetcher(p.source.Client.Config)
	defer fetcher.Close()
	for failures := 0; ctx.Err() == nil; {
		request, feeds, retryAt := p.plan(b)
		if len(feeds) == 0 {
			var retry <-chan time.Time
			if !retryAt.IsZero() {
				retry = time.After(time.Until(retryAt))
			}
			select {
			case <-ctx.Done():
			case <-b.wake:
			case <-retry:
			}
			continue
		}
		response, err := fetcher.Fetch(ctx, request)
		if err == nil {
			failures, err = 0, p.apply(b, feeds, request, response)
			if err != nil {
				p.source.reportError(err)
			}
		} else if ctx.Err() == nil {
			p.source.reportError(err)
			p.leaveReplica(b)
			failures++
			reconnectBackoff.Sleep(ctx, failures)
		}
	}
}

// leaveReplica follows a failure of a whole request. The feeds go back to their leaders, which may have moved.
func (p *prefetcher) leaveReplica(b *broker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for f := range b.feeds {
		f.replica = kafkafetch.NoNode
	}
	signal(p.stale)
}

// plan returns the broker's next request and its feeds. If there are none, retryAt is when one may be tried again.
func (p *prefetcher) plan(b *broker) (request kafkafetch.FetchRequest, feeds []*feed, retryAt time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	settings, now := p.source.Client.Config.Consumer, time.Now()
	brokers, behind := 0, 0
	for _, other := range p.brokers {
		brokers += min(1, len(other.feeds))
	}
	for f := range b.feeds {
		if f.hasBacklog() && !f.isDormant {
			behind++
		}
	}
	// Half of the broker's share is being read while the other half is being fetched.
	share := p.budget / max(1, brokers)
	size := min(share/2, max(minResponse, int(b.latency.Seconds()*targetBytesPerSecond)))
	quota := max(size/max(1, behind), min(size, minPartitionBytes))
	request = kafkafetch.FetchRequest{Address: b.address, MaxWait: settings.MaxWaitTime}
	// Partitions that are assigned together start a few round trips apart, and a request in flight would keep the later ones waiting.
	if now.Sub(b.grewAt) < time.Second {
		request.MaxWait = min(request.MaxWait, busyWait)
	}
	isFull, hasBacklog := b.held > min(share-size, 2*size), false
	b.isShort = false
	for f := range b.feeds {
		switch {
		case f.err != nil || f.isDormant || f.offset >= f.end:
		case now.Before(f.retryAt):
			if retryAt.IsZero() || f.retryAt.Before(retryAt) {
				retryAt = f.retryAt
			}
		case isFull:
			b.isShort = b.isShort || f.held == 0 && (f.hasBacklog() || now.Sub(b.fetchedAt) > maxHold)
			retryAt = now.Add(maxHold)
		case f.held == 0 || f.held <= quota && !f.isSlow:
			feeds, hasBacklog = append(feeds, f), hasBacklog || f.hasBacklog()
		case now.Sub(f.readAt) < time.Second || now.Sub(f.heldSince) < time.Second:
			request.MaxWait = min(request.MaxWait, busyWait)
		}
	}
	slices.SortFunc(feeds, func(a, b *feed) int {
		return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.Partition, b.Partition))
	})
	asked := 0
	for _, f := range feeds {
		limit := quota
		if f.isSlow {
			limit = min(quota, minPartitionBytes)
		} else if f.wasPassedOver {
			limit = size
		}
		// A broker exceeds a partition's limit only for the first partition that has records. So the limit must fit a whole batch.
		limit = min(max(limit, f.largest), int(settings.Fetch.Default))
		asked += limit
		request.Partitions = append(request.Partitions, kafkafetch.FetchPartition{
			PartitionID: f.partitionID, TopicID: f.topicID, Offset: f.offset, MaxBytes: limit, LeaderEpoch: f.leader.Epoch, LastEpoch: f.epoch,
			IsAccepted: f.acceptedIn == f.leader.Epoch,
		})
	}
	// A broker waits until it has MinBytes within the request's limits, so a high minimum would slow down a backlog.
	request.MaxBytes, request.MinBytes = min(size, int(settings.Fetch.MaxBytes)), 1
	if hasBacklog {
		request.MaxWait = max(request.MaxWait, kafkafetch.TieredReadWait) // the broker answers as soon as it has records
	} else {
		request.MinBytes = min(int(settings.Fetch.Min), request.MaxBytes, asked)
	}
	return request, feeds, retryAt
}

// apply gives the feeds what a response has for them. It returns an error that the operator should hear of.
func (p *prefetcher) apply(b *broker, feeds []*feed, request kafkafetch.FetchRequest, response kafkafetch.FetchResponse) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, hadBacklog := time.Now(), false
	b.fetches, b.fetchedAt = b.fetches+1, now
	for i, f := range feeds {
		if f.broker != b || f.offset != request.Partitions[i].Offset || f.isDormant || f.err != nil {
			continue // the feed has changed while the request was in flight
		}
		fetched := response.Partitions[i]
		if fetched.Err != nil {
			err = cmp.Or(p.fail(f, fetched.Err), err)
			continue
		}
		f.failures, hadBacklog = 0, hadBacklog || f.hasBacklog()
		asked := request.Partitions[i]
		f.acceptedIn = asked.LeaderEpoch
		if fetched.HighWatermark >= 0 {
			f.readable = fetched.Readable
			hadRoom := response.Bytes+asked.MaxBytes <= request.MaxBytes
			f.wasPassedOver = (f.wasPassedOver || hadRoom) && f.hasBacklog() && fetched.Chunk.Size() == 0
			f.highWatermark.Store(fetched.HighWatermark)
		}
		chunk := fetched.Chunk
		if chunk.Largest > 0 {
			f.largest = max(chunk.Largest, f.largest-f.largest/8)
		}
		if chunk.Size() > 0 {
			if len(f.chunks) == 0 {
				f.heldSince = now
			}
			f.chunks, f.offset, f.epoch, f.turn = append(f.chunks, chunk), chunk.End, chunk.Epoch, b.fetches
			f.setHeld(f.held + chunk.Allocated)
			signal(f.arrived)
		}
		p.followReplica(f, fetched.Replica, now)
	}
	if hadBacklog {
		b.latency += (response.Latency - b.latency) / 2
	}
	return err
}

// followReplica moves a feed to the replica that its leader has named, and back to the leader after a while.
func (p *prefetcher) followReplica(f *feed, replica int32, now time.Time) {
	switch {
	case replica != kafkafetch.NoNode && replica != f.leader.Node && replica != f.replica:
		// The feed waits for the new layout, or the leader would name the replica again at once.
		f.replica, f.replicaUntil, f.retryAt = replica, now.Add(replicaLease), now.Add(reconnectBackoff.Initial)
	case f.replica != kafkafetch.NoNode && now.After(f.replicaUntil):
		f.replica = kafkafetch.NoNode
	default:
		return
	}
	signal(p.stale)
}

// temporaryErrors are the errors that a broker gives while a partition's leader is changing.
var temporaryErrors = []error{
	sarama.ErrNotLeaderForPartition, sarama.ErrLeaderNotAvailable, sarama.ErrReplicaNotAvailable, sarama.ErrFencedLeaderEpoch,
	sarama.ErrUnknownLeaderEpoch, sarama.ErrOffsetNotAvailable, sarama.ErrUnknownTopicOrPartition, sarama.ErrUnknownTopicID,
	sarama.ErrOffsetOutOfRange,
}

// fail acts on an error about one partition, and returns it if the operator should hear of it.
func (p *prefetcher) fail(f *feed, err error) error {
	_, isTruncated := errors.AsType[*kafkafetch.TruncatedError](err)
	// A replica gives the same errors when it is merely behind, so only the leader's are believed.
	if (isTruncated || errors.Is(err, sarama.ErrOffsetOutOfRange)) && f.replica == kafkafetch.NoNode {
		f.err = err
		signal(f.arrived)
		return nil
	}
	f.failures++
	f.replica, f.retryAt = kafkafetch.NoNode, time.Now().Add(reconnectBackoff.Wait(f.failures))
	signal(p.stale)
	if f.failures <= quietFailures && isAny(err, temporaryErrors) {
		return nil
	}
	return fmt.Errorf("fetch of topic %s, partition %d: %w", f.Topic, f.Partition, err)
}
