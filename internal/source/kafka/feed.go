package kafka

import (
	"sync/atomic"
	"time"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/client/kafkafetch"
)

// feed is the fetched records of one partition, on their way from the prefetcher to the partition's
// reader. The prefetcher's lock guards the fields that are not constant or atomic.
type feed struct {
	partitionID
	topicID kafkaclient.TopicID
	// arrived signals the reader when there is a chunk or an error.
	arrived       chan struct{}
	highWatermark atomic.Int64

	// offset is the next one to fetch, and epoch is that of the batch before it. Fetching stops at end.
	offset, end int64
	epoch       int32
	// readable is the offset up to which the broker had records for us at its last answer.
	readable int64
	chunks   []kafkafetch.Chunk
	// held is the size of the chunks, and heldSince is when the first of them became the first.
	held      int
	heldSince time.Time
	// largest is the size of the largest batch that was seen lately.
	largest int
	// err is for the reader to act on once it has read the chunks. Until then nothing is fetched.
	err error
	// isDormant is set from when the reader has given its chunks back until it asks for one again.
	isDormant bool
	// isSlow is set from when the reader has given its chunks back until it finishes a chunk quickly.
	// A slow feed holds only one small chunk, so that it does not use up the budget again.
	isSlow bool
	// wasPassedOver is set from when a response has had room for the feed's backlog, but none of it, until one has some.
	// Before Kafka 4.2, a broker reads only one partition of a request from tiered storage. Small limits
	// would then waste each round trip, so such a feed may fill a whole response when its turn comes.
	wasPassedOver bool
	// readAt is when the reader last read from a chunk.
	readAt time.Time

	leader kafkaclient.Leader
	// acceptedIn is the latest leader epoch in which a fetch has shown that the log still has what was fetched before.
	acceptedIn int32
	// replica is the broker that the leader has told us to read from, until replicaUntil.
	replica      int32
	replicaUntil time.Time
	// broker is the one that the feed is fetched from, or nil if the partition has no leader.
	broker *broker
	// turn is the number of the broker's last fetch that brought records for the feed.
	turn     int64
	failures int
	retryAt  time.Time
	// layout is the latest view of the cluster that has the feed's topic.
	layout *kafkaclient.Layout
}

func newFeed(id partitionID, topicID kafkaclient.TopicID, layout *kafkaclient.Layout) *feed {
	return &feed{partitionID: id, topicID: topicID, layout: layout, arrived: make(chan struct{}, 1), replica: kafkafetch.NoNode, acceptedIn: kafkaclient.NoEpoch}
}

func (f *feed) hasBacklog() bool { return f.offset < min(f.readable, f.end) }

// add starts to fetch a feed, from an offset to before end.
func (p *prefetcher) add(f *feed, offset, end int64, epoch int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f.offset, f.end, f.epoch, f.readable = offset, end, epoch, f.highWatermark.Load()
	p.feeds[f] = struct{}{}
	p.route(f, f.layout)
}

func (p *prefetcher) remove(f *feed) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.feeds, f)
	p.move(f, nil)
	f.chunks, f.held = nil, 0
}

// isCaughtUp reports whether every record that the brokers have shown has been read.
func (p *prefetcher) isCaughtUp() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for f := range p.feeds {
		if f.held > 0 || f.hasBacklog() {
			return false
		}
	}
	return true
}

func (p *prefetcher) layoutOf(f *feed) *kafkaclient.Layout {
	p.mu.Lock()
	defer p.mu.Unlock()
	return f.layout
}

// peek returns a copy of the feed's first chunk, or else its error. With neither, the reader waits for arrived.
func (p *prefetcher) peek(f *feed) (chunk kafkafetch.Chunk, found bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.isDormant {
		f.isDormant = false
		f.broker.signal()
	}
	if len(f.chunks) == 0 {
		return chunk, false, f.err
	}
	return f.chunks[0], true, nil
}

// advance replaces the feed's first chunk with what the reader has left of it.
func (p *prefetcher) advance(f *feed, rest kafkafetch.Chunk) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f.readAt = time.Now()
	// A chunk is one allocation, which is freed only when all of it has been read.
	f.chunks[0] = rest
	if rest.Size() == 0 {
		rest.Recycle()
		f.chunks[0] = kafkafetch.Chunk{}
		f.isSlow = f.isSlow && f.readAt.Sub(f.heldSince) > quickRead
		f.chunks, f.heldSince = f.chunks[1:], f.readAt
		f.setHeld(f.held - rest.Allocated)
	}
}

func (f *feed) setHeld(held int) {
	if b := f.broker; b != nil {
		b.held += held - f.held
		if held < f.held {
			b.signal()
		}
	}
	f.held = held
}

// seek discards what the feed has fetched, and its error, and goes on from an offset.
func (p *prefetcher) seek(f *feed, offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f.seek(offset, kafkaclient.NoEpoch)
}

func (f *feed) seek(offset int64, epoch int32) {
	f.chunks, f.err, f.offset, f.epoch = nil, nil, offset, epoch
	f.setHeld(0)
	f.broker.signal()
}

const (
	// maxHold is how long a reader may keep a chunk while other partitions wait for the budget.
	maxHold = 2 * time.Second
	// quickRead is the time for a small chunk at which a full response takes maxHold.
	quickRead = maxHold * minPartitionBytes / minResponse
)

// yield is for a reader that has to wait at an offset. If the reader has been slow and others
// need the budget, it gives the feed's chunks back, to be fetched again later.
func (p *prefetcher) yield(f *feed, offset int64, epoch int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f.held > 0 && f.err == nil && f.broker != nil && f.broker.isShort && time.Since(f.heldSince) >= maxHold {
		f.isDormant, f.isSlow = true, true
		f.seek(offset, epoch)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
