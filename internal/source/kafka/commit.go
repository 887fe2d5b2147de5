package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/internal/periodic"
)

const (
	commitInterval = 500 * time.Millisecond
	// exitAtEndInterval replaces commitInterval with ExitAtEnd. It is shorter, because the source
	// checks after each commit whether it has reached the end.
	exitAtEndInterval = 100 * time.Millisecond
	// lastCommitTimeout limits how long a partition's last commit is retried.
	lastCommitTimeout = 8 * time.Second
	// defaultMetadataLimit is the default of the brokers' offset.metadata.max.bytes.
	defaultMetadataLimit = 4096
	// A broker writes a commit request as one record batch, which by default may have 1 MiB.
	// defaultRequestLimit stays well below that, and commitOverhead estimates a record's fixed fields.
	defaultRequestLimit = 512 << 10
	commitOverhead      = 64
)

func (s *Source) commitRegularly(ctx context.Context) {
	interval := commitInterval
	if s.ExitAtEnd {
		interval = exitAtEndInterval
	}
	for range periodic.Ticks(ctx.Done(), interval) {
		var err error
		for _, failure := range s.commit(s.claimsToCommit()) {
			err = failure
		}
		if err == nil && s.ExitAtEnd {
			err = s.stopIfAtEnd()
		}
		if err != nil && !rebalancing(err) {
			s.reportError(err)
		}
	}
}

// claimsToCommit leaves out the claims whose checkpoints take so long to make that they would use more than a
// small share of a core. Those have many thousands of stuck keys, and an older checkpoint is still right.
func (s *Source) claimsToCommit() []*claim {
	const restFactor, maxRest = 30, 10 * time.Second
	claims := s.currentClaims()
	count := len(claims)
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	return slices.DeleteFunc(claims, func(c *claim) bool {
		return c.repeats.Load() > 0 && time.Since(c.checkpointedAt) < min(time.Duration(restFactor*count)*c.checkpointTook, maxRest)
	})
}

func (s *Source) commitLast(c *claim) error {
	deadline := time.Now().Add(lastCommitTimeout)
	for {
		_, err := s.requests.commit.ask(c)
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

// storedOffset is what the group stores for a partition. Offset is -1 if it has nothing.
type storedOffset struct {
	Offset   int64
	Epoch    int32
	Metadata string
}

// forcedCommit is a checkpoint that does not come from the claim's stream, with its leader epoch.
type forcedCommit struct {
	parking.Checkpoint
	epoch int32
}

// force makes the claim commit an offset, whatever its stream has settled.
func (c *claim) force(offset int64) {
	c.forced.Store(&forcedCommit{parking.Checkpoint{Offset: offset, High: offset}, kafkaclient.NoEpoch})
}

// toCommit returns what the group should store now.
func (c *claim) toCommit(metadataLimit int) storedOffset {
	c.checkpointedAt = time.Now()
	var commit storedOffset
	var checkpoint parking.Checkpoint
	if forced := c.forced.Load(); forced != nil {
		checkpoint, commit.Epoch = forced.Checkpoint, forced.epoch
		checkpoint.Exceptions = slices.Clone(checkpoint.Exceptions) // encoding sorts them
	} else {
		checkpoint = c.stream.Checkpoint()
		commit.Epoch = c.epoch.Load() // after the checkpoint, because an epoch that is too old looks like a truncated log
	}
	checkpoint.Origin = c.origin
	checkpoint.Owner = parking.Owner{Subscription: c.source.completeSubscription.Load(), HasStopped: c.hasStopped.Load()}
	commit.Offset, commit.Metadata = checkpoint.Offset, checkpoint.Encode(metadataLimit)
	c.repeats.Store(checkpoint.Unlisted)
	c.checkpointTook = time.Since(c.checkpointedAt)
	return commit
}

func (c *claim) isReleased() bool {
	select {
	case <-c.released:
		return true
	default:
		return false
	}
}

// commit stores the checkpoints of claims of one session, and returns the errors of those that failed.
// If a broker refuses a commit as too large, it tries again at once with half as much.
func (s *Source) commit(claims []*claim) map[*claim]error {
	s.commitMu.Lock()
	defer s.commitMu.Unlock()
	if len(claims) > 0 {
		_, _ = s.hasHadEveryOffset() // after a failure, the next commit asks again
	}
	failures, hasSent := map[*claim]error{}, false
	for {
		commits, size, rest := s.nextCommits(claims)
		if len(commits) == 0 {
			break
		}
		if failed := s.sendCommit(commits); !s.lowerLimits(commits, size, failed) {
			maps.Copy(failures, failed)
			claims, hasSent = rest, true
		}
	}
	if len(failures) > 0 {
		s.commitFailures.Add(1)
	} else if hasSent {
		s.commits.Add(1)
	}
	return failures
}

// nextCommits returns as many changed commits as fit one request, their size, and the claims that are left.
func (s *Source) nextCommits(claims []*claim) (commits map[*claim]storedOffset, size int, rest []*claim) {
	commits = map[*claim]storedOffset{}
	for i, c := range claims {
		if c.isReleased() {
			continue
		}
		commit := c.toCommit(s.metadataLimit)
		if commit.Offset == c.stored.Offset && commit.Metadata == c.stored.Metadata {
			continue
		}
		added := commitOverhead + len(s.Group) + len(c.Topic) + len(commit.Metadata)
		if len(commits) > 0 && size+added > s.requestLimit {
			return commits, size, claims[i:]
		}
		commits[c], size = commit, size+added
	}
	return commits, size, nil
}

// lowerLimits halves the limit that a refused request has exceeded, and reports whether there was one.
func (s *Source) lowerLimits(commits map[*claim]storedOffset, size int, failures map[*claim]error) bool {
	refused := math.MaxInt
	for c, err := range failures {
		isRequestTooLarge := errors.Is(err, sarama.ErrInvalidCommitOffsetSize)
		if isRequestTooLarge && len(commits) > 1 {
			s.requestLimit = size / 2
			return true
		}
		if length := len(commits[c].Metadata); length > 0 && (isRequestTooLarge || errors.Is(err, sarama.ErrOffsetMetadataTooLarge)) {
			refused = min(refused, length)
		}
	}
	if refused == math.MaxInt {
		return false
	}
	s.metadataLimit = refused / 2
	s.Log.Warn("the broker refuses the commit's metadata as too large, so a restart may repeat more records; raise its offset.metadata.max.bytes to 4096",
		"refused_bytes", refused)
	return true
}

// sendCommit builds the request itself, because sarama's Commit does not report failures.
func (s *Source) sendCommit(commits map[*claim]storedOffset) map[*claim]error {
	request := sarama.NewOffsetCommitRequest(s.control.Config(), s.Group)
	request.GroupInstanceId = s.instanceID()
	for c, commit := range commits {
		request.ConsumerID, request.ConsumerGroupGeneration = c.session.MemberID(), c.session.GenerationID()
		request.AddBlockWithLeaderEpoch(c.Topic, c.Partition, commit.Offset, commit.Epoch, sarama.ReceiveTime, commit.Metadata)
	}
	var response *sarama.OffsetCommitResponse
	failures := map[*claim]error{}
	err := s.askCoordinator(func(coordinator *sarama.Broker) (err error) {
		response, err = coordinator.CommitOffset(request)
		if err != nil {
			return err
		}
		for c, commit := range commits {
			switch code, answered := response.Errors[c.Topic][c.Partition]; {
			case !answered:
				err = sarama.ErrIncompleteResponse
			case code != sarama.ErrNoError:
				err = code
			default:
				c.stored = commit
				c.committed.Store(commit.Offset)
				continue
			}
			failures[c] = fmt.Errorf("commit: %w", err)
		}
		return err
	})
	if response == nil {
		for c := range commits {
			failures[c] = fmt.Errorf("commit: %w", err)
		}
	}
	return failures
}

// fetchCommitted returns what the group has stored.
func (s *Source) fetchCommitted(ids []partitionID) (map[partitionID]storedOffset, error) {
	if len(ids) == 0 {
		return nil, nil // a request without topics would ask for all of them
	}
	asked, offsets := map[string][]int32{}, map[partitionID]storedOffset{}
	for _, id := range ids {
		asked[id.Topic] = append(asked[id.Topic], id.Partition)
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
			block := response.GetBlock(id.Topic, id.Partition)
			if block == nil {
				return sarama.ErrIncompleteResponse
			}
			if block.Err != sarama.ErrNoError {
				return block.Err
			}
			offsets[id] = storedOffset{Offset: block.Offset, Epoch: block.LeaderEpoch, Metadata: block.Metadata}
		}
		return nil
	})
}

// askCoordinator sends one request to the group's coordinator. After a failure it looks up the
// coordinator again, because it may have moved. If the broker did not answer or denied the request, it
// also closes the connection, so that the next request uses a new one.
func (s *Source) askCoordinator(ask func(*sarama.Broker) error) error {
	coordinator, err := s.control.Coordinator(s.Group)
	if err != nil {
		return err
	}
	err = ask(coordinator)
	if err == nil || rebalancing(err) {
		return err
	}
	if _, answered := errors.AsType[sarama.KError](err); !answered || kafkaclient.IsDenied(err) {
		_ = coordinator.Close()
	}
	_ = s.control.RefreshCoordinator(s.Group) // if this fails, the next request fails too and reports it
	return err
}
