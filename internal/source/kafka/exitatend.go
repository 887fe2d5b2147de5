package kafka

import (
	"maps"
	"slices"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
)

// findEnds returns the current end offset of each partition.
func (s *Source) findEnds(ids []partitionID) (map[partitionID]int64, error) {
	ends := map[partitionID]int64{}
	for id, listed := range kafkaclient.ListOffsets(s.control, ids, sarama.OffsetNewest) {
		if listed.Err != nil {
			return nil, listed.Err
		}
		ends[id] = listed.Offset
	}
	return ends, nil
}

// stopIfAtEnd ends the run once the group has committed every partition up to its end offset. Checking
// only this member's partitions is not enough: during a rebalance a partition can have no owner, and
// all members could exit with code 0 while it is unfinished.
func (s *Source) stopIfAtEnd() error {
	claims := s.currentClaims()
	if !s.joined.Load() || slices.ContainsFunc(claims, func(c *claim) bool { return !c.atEnd.Load() }) {
		return nil
	}
	if len(claims) > 0 {
		s.engine.StopLingering()
	}
	committed, err := s.fetchCommitted(slices.Collect(maps.Keys(s.ends)))
	if err != nil {
		return err
	}
	for id, end := range s.ends {
		if committed[id].Offset < end {
			return nil
		}
	}
	s.stop(errStopping)
	return nil
}
