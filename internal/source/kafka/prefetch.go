package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/client/kafkafetch"
)

// prefetcher fetches all of a source's partitions ahead of their readers. It has a loop for
// each broker, and the brokers share one budget. Records stay compressed until they are
// read, so the budget is exact whatever the compression ratio.
type prefetcher struct {
	source *Source
	budget int
	// stale asks for a new look at the cluster, and added for a new broker's loop to be started.
	stale, added chan struct{}

	mu      sync.Mutex
	feeds   map[*feed]struct{}
	brokers map[int32]*broker
}

const (
	minBudget = 256 << 10
	// replicaLease is how long a replica is read from before the leader is asked again, as in Kafka's own client.
	replicaLease = 5 * time.Minute
	// lagCheck is how often the end of a partition is asked for while no fetch tells it.
	lagCheck = 2 * time.Second
	// quietFailures is how many errors in a row are not reported, because a change of leader causes a few.
	quietFailures = 4
)

var errRecreated = errors.New("the topic has been deleted and created again")

func newPrefetcher(s *Source) *prefetcher {
	return &prefetcher{
		source: s, budget: max(minBudget, s.BufferBytes/2), stale: make(chan struct{}, 1), added: make(chan struct{}, 1),
		feeds: map[*feed]struct{}{}, brokers: map[int32]*broker{},
	}
}

// run fetches until ctx is done.
func (p *prefetcher) run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	// These requests can block on a broker that is down, so they do not share the goroutine that starts loops.
	loops.Go(func() { p.followLeaders(ctx) })
	loops.Go(func() { p.followEnds(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.added:
		}
		p.mu.Lock()
		for _, b := range p.brokers {
			if !b.isStarted {
				b.isStarted = true
				loops.Go(func() { p.fetchFrom(ctx, b) })
			}
		}
		p.mu.Unlock()
	}
}

func (p *prefetcher) followLeaders(ctx context.Context) {
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-p.stale:
		}
		if err := p.refresh(); err == nil {
			failures = 0
		} else {
			signal(p.stale)
			if failures >= quietFailures {
				p.source.reportError(err)
			}
			failures++
		}
		reconnectBackoff.Sleep(ctx, failures+1)
	}
}

// refresh routes every feed by the cluster's present layout.
func (p *prefetcher) refresh() error {
	topics := map[string]struct{}{}
	p.mu.Lock()
	feeds := slices.Collect(maps.Keys(p.feeds))
	p.mu.Unlock()
	for _, f := range feeds {
		topics[f.Topic] = struct{}{}
	}
	if len(topics) == 0 {
		return nil
	}
	layout, err := kafkaclient.Describe(p.source.control, slices.Collect(maps.Keys(topics))...)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range feeds {
		if _, isOurs := p.feeds[f]; isOurs {
			p.route(f, layout)
			if f.broker == nil {
				err = fmt.Errorf("topic %s, partition %d: %w", f.Topic, f.Partition, sarama.ErrLeaderNotAvailable)
			}
		}
	}
	return err
}

// route gives a feed to the broker that a layout names for it.
func (p *prefetcher) route(f *feed, layout *kafkaclient.Layout) {
	var none kafkaclient.TopicID
	if id := layout.TopicIDs[f.Topic]; id != f.topicID && id != none && f.topicID != none {
		f.err = errRecreated
		signal(f.arrived)
	}
	leader, isLed := layout.Leaders[f.partitionID]
	f.layout = layout
	if !isLed {
		p.move(f, nil)
		signal(p.stale)
		return
	}
	if leader != f.leader || layout.Addresses[f.replica] == "" {
		f.replica = kafkafetch.NoNode
	}
	node := leader.Node
	f.leader = leader
	if f.replica != kafkafetch.NoNode {
		node = f.replica
	}
	b := p.brokers[node]
	if b == nil {
		b = &broker{feeds: map[*feed]struct{}{}, wake: make(chan struct{}, 1)}
		p.brokers[node] = b
		signal(p.added)
	}
	b.address = layout.Addresses[node]
	p.move(f, b)
}

func (p *prefetcher) move(f *feed, to *broker) {
	if from := f.broker; from != nil {
		delete(from.feeds, f)
		from.held -= f.held
		from.signal()
	}
	if to != nil && to != f.broker {
		to.grewAt = time.Now()
	}
	f.broker = to
	if to != nil {
		to.feeds[f] = struct{}{}
		to.held += f.held
		to.signal()
	}
}

// followEnds keeps the lag right for the partitions that are not being fetched because their readers wait.
func (p *prefetcher) followEnds(ctx context.Context) {
	for sleep(ctx, lagCheck) {
		waiting := map[partitionID]*feed{}
		p.mu.Lock()
		for f := range p.feeds {
			if f.held > 0 || f.isDormant || f.hasBacklog() {
				waiting[f.partitionID] = f
			}
		}
		p.mu.Unlock()
		for id, listed := range kafkaclient.ListOffsets(p.source.control, slices.Collect(maps.Keys(waiting)), sarama.OffsetNewest) {
			if listed.Err == nil {
				waiting[id].highWatermark.Store(listed.Offset)
			}
		}
	}
}
