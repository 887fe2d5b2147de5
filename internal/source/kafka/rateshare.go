package kafka

import (
	"context"
	"time"

	"github.com/firehose/firehose/internal/periodic"
)

// rateShareInterval is how long a member may keep the share of a partition that it has released. The
// partition's next owner needs another round of the rebalance, which takes about as long.
const rateShareInterval = 250 * time.Millisecond

// followRateShare notices released partitions and new ones, until the session ends.
func (s *Source) followRateShare(ctx context.Context, topics []string) {
	for range periodic.Ticks(ctx.Done(), rateShareInterval) {
		s.updateRateShare(topics)
	}
}

// updateRateShare counts the partitions in the metadata that watchTopics keeps fresh.
func (s *Source) updateRateShare(topics []string) {
	count := 0
	for _, topic := range topics {
		partitions, _ := s.control.Partitions(topic) // a deleted topic has none, and watchTopics reports any other error
		count += len(partitions)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if count > 0 {
		s.partitionCount = count
	}
	s.setRateShare()
}

// setRateShare tells the engine what part of all partitions this member owns. The caller must have locked mu.
func (s *Source) setRateShare() {
	if owned := len(s.claims); s.SharesRateLimits && owned > 0 {
		s.engine.SetRateShare(float64(owned) / float64(max(s.partitionCount, owned)))
	}
}
