package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"
)

const (
	commitInterval = 500 * time.Millisecond
	// exitAtEndInterval replaces commitInterval with ExitAtEnd. It is shorter, because the source
	// checks after each commit whether it has reached the end.
	exitAtEndInterval = 100 * time.Millisecond
	// lastCommitTimeout limits how long a partition's last commit is retried.
	lastCommitTimeout = 8 * time.Second
)

func (s *Source) commitRegularly(ctx context.Context) {
	ticker := time.NewTicker(commitInterval)
	defer ticker.Stop()
	if s.ExitAtEnd {
		ticker.Reset(exitAtEndInterval)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := s.commit(s.currentClaims()...)
		if err == nil && s.ExitAtEnd {
			err = s.stopIfAtEnd()
		}
		if err != nil && !rebalancing(err) {
			s.reportError(err)
		}
	}
}

func (s *Source) commitLast(c *claim) error {
	deadline := time.Now().Add(lastCommitTimeout)
	for {
		err := s.commit(c)
		// A retry cannot succeed if the group has removed this member, or if the session has ended and
		// its generation is out of date.
		evicted := errors.Is(err, sarama.ErrUnknownMemberId) || errors.Is(err, sarama.ErrFencedInstancedId) ||
			errors.Is(err, sarama.ErrIllegalGeneration) && c.session.Context().Err() != nil
		if err == nil || evicted || time.Now().After(deadline) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// rebalancing reports whether a request failed only because the group was rebalancing.
func rebalancing(err error) bool {
	return errors.Is(err, sarama.ErrRebalanceInProgress) || errors.Is(err, sarama.ErrIllegalGeneration)
}

func (c *claim) position() int64 {
	if c.stream == nil {
		return c.next
	}
	return c.stream.Position()
}

func (c *claim) isReleased() bool {
	select {
	case <-c.released:
		return true
	default:
		return false
	}
}

// commit stores the claims' positions as the group's offsets. All the claims must belong to one
// session. It builds the request itself, because sarama's Commit does not report failures.
func (s *Source) commit(claims ...*claim) error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	config := s.control.Config()
	request := sarama.NewOffsetCommitRequest(config, s.Group)
	if id := config.Consumer.Group.InstanceId; id != "" {
		request.GroupInstanceId = &id
	}
	positions := map[*claim]int64{}
	for _, c := range claims {
		if position := c.position(); position != c.committed.Load() && !c.isReleased() {
			positions[c] = position
			request.ConsumerID, request.ConsumerGroupGeneration = c.session.MemberID(), c.session.GenerationID()
			request.AddBlockWithLeaderEpoch(c.topic, c.partition, position, -1, sarama.ReceiveTime, "")
		}
	}
	if len(positions) == 0 {
		return nil
	}
	err := s.askCoordinator(func(coordinator *sarama.Broker) error {
		response, err := coordinator.CommitOffset(request)
		if err != nil {
			return err
		}
		for c, position := range positions {
			switch code, answered := response.Errors[c.topic][c.partition]; {
			case !answered:
				err = sarama.ErrIncompleteResponse
			case code != sarama.ErrNoError:
				err = code
			default:
				c.committed.Store(position)
			}
		}
		return err
	})
	if err != nil {
		s.commitFailures.Add(1)
		return fmt.Errorf("commit: %w", err)
	}
	s.commits.Add(1)
	return nil
}

// fetchCommitted returns the group's committed offsets, with -1 for a partition that has none.
func (s *Source) fetchCommitted(ids ...partitionID) (map[partitionID]int64, error) {
	asked, offsets := map[string][]int32{}, map[partitionID]int64{}
	for _, id := range ids {
		asked[id.topic] = append(asked[id.topic], id.partition)
	}
	return offsets, s.askCoordinator(func(coordinator *sarama.Broker) error {
		response, err := coordinator.FetchOffset(sarama.NewOffsetFetchRequest(s.control.Config().Version, s.Group, asked))
		if err != nil {
			return err
		}
		if code := response.GroupError(); code != sarama.ErrNoError {
			return code
		}
		for _, id := range ids {
			block := response.GetBlock(id.topic, id.partition)
			if block == nil {
				return sarama.ErrIncompleteResponse
			}
			if block.Err != sarama.ErrNoError {
				return block.Err
			}
			offsets[id] = block.Offset
		}
		return nil
	})
}

// askCoordinator sends one request to the group's coordinator. After a failure it looks up the
// coordinator again, because it may have moved. If the broker did not answer, it also closes the
// connection, so that the next request uses a new one.
func (s *Source) askCoordinator(ask func(*sarama.Broker) error) error {
	coordinator, err := s.control.Coordinator(s.Group)
	if err != nil {
		return err
	}
	if err = ask(coordinator); err == nil || rebalancing(err) {
		return err
	}
	if _, answered := errors.AsType[sarama.KError](err); !answered {
		_ = coordinator.Close()
	}
	_ = s.control.RefreshCoordinator(s.Group) // if this fails, the next request fails too and reports it
	return err
}
