package kafka

import (
	"maps"
	"slices"

	"github.com/IBM/sarama"
)

// findEnds returns the current end offset of each partition.
func (s *Source) findEnds(partitions map[string]int) (map[partitionID]int64, error) {
	ends := map[partitionID]int64{}
	for topic, count := range partitions {
		for partition := range int32(count) {
			end, err := s.control.GetOffset(topic, partition, sarama.OffsetNewest)
			if err != nil {
				return nil, err
			}
			ends[partitionID{topic, partition}] = end
		}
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
	committed, err := s.fetchCommitted(slices.Collect(maps.Keys(s.ends))...)
	if err != nil {
		return err
	}
	for id, end := range s.ends {
		if committed[id] < end {
			return nil
		}
	}
	s.stop(errStopping)
	return nil
}
