package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/record"
)

// A new member is on trial until its sink accepts a record, so that a bad release cannot replace a good one. A member
// that has never failed also passes by having nothing to send, if it can connect.
//
// A member that fails its trial stays out of the group for a while, but only for as long as another member reads its topics.
// That one rule also covers a group in which every member fails: the last one keeps all the partitions.

const (
	// trialInterval is the time between two looks at the engine and the group.
	trialInterval = 250 * time.Millisecond
	// trialPatience is how long after a failure the sink may still accept a record. The first record may simply be a bad one.
	trialPatience = 2 * time.Second
	// quietPeriod is how long a member waits for a record after it has got its partitions. Under traffic, a
	// partition is empty at the moment of its move, because its last owner has kept up.
	quietPeriod = 5 * time.Second
	// connectTimeout limits Options.Connect.
	connectTimeout = 10 * time.Second
)

// rejoinBackoff is slow, because each try keeps some partitions from a member that can deliver.
var rejoinBackoff = policy.Backoff{Growth: policy.Exponential, Initial: 5 * time.Second, Max: time.Minute, Rate: 2, Jitter: rand.Float64}

var errTrialFailed = errors.New("the worker cannot deliver")

// trial is the part of a trial that lasts from one session to the next. Only one goroutine at a time uses it.
type trial struct {
	// hasFailed reports whether a record has failed. From then on only a delivery ends the trial, because a partition
	// that this member has given back is empty when it returns.
	hasFailed bool
	absences  int
	// sessionBegan tells the failures of this session from earlier ones.
	sessionBegan time.Time
}

func (s *Source) isOnTrial() bool { return s.HasTrial && !s.engine.Trial().IsOver }

// startTrial must come before a session's first record is read, because that record may already have to be kept.
func (h *handler) startTrial(session sarama.ConsumerGroupSession) {
	h.trial.sessionBegan = time.Now()
	h.engine.KeepRecords(h.viewGroup(session.MemberID(), h.topics).hasOtherMembers)
	h.watchers.Go(func() {
		if h.watchTrial(session, h.topics) {
			h.memberID = session.MemberID()
			h.end(errTrialFailed)
		}
	})
}

// watchTrial runs during a session. It returns true if the member should give its partitions back.
func (s *Source) watchTrial(session sarama.ConsumerGroupSession, topics []string) (givesBack bool) {
	ctx, quietSince := session.Context(), time.Now()
	var failingSince time.Time
	fail := func(cause error) {
		s.trialState.Store(&health.Trial{Failure: cause})
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
	}
	for hasWarned := false; sleep(ctx, trialInterval) && s.stopping.Err() == nil && s.isOnTrial(); {
		group := s.viewGroup(session.MemberID(), topics)
		s.engine.KeepRecords(group.hasOtherMembers)
		switch evidence, brokerErr := s.engine.Trial(), s.lastingBrokerFailure(); {
		case evidence.IsOver:
			return false
		case evidence.Failure != nil:
			s.trial.hasFailed = true
			if evidence.FailedAt.After(s.trial.sessionBegan) {
				fail(evidence.Failure)
			}
		case brokerErr != nil:
			fail(brokerErr)
			quietSince = time.Now()
		case s.trial.hasFailed || evidence.HasRecords || !group.isBalanced || group.ownPartitions != len(s.currentClaims()):
			quietSince = time.Now()
		case time.Since(quietSince) >= quietPeriod && s.prefetcher.isCaughtUp():
			if err := s.connect(ctx); err == nil {
				s.engine.EndTrial()
				s.Log.Info("the worker is ready without a delivery, because it has nothing to send and can connect")
			} else if ctx.Err() == nil {
				fail(err)
				quietSince = time.Now()
			}
		}
		if failingSince.IsZero() || time.Since(failingSince) < trialPatience || !s.isOnTrial() {
			continue
		}
		if !hasWarned {
			hasWarned = true
			s.Log.Warn("the worker is not ready, because it cannot deliver", "cause", s.trialState.Load().Failure)
		}
		if group.hasOtherMembers && group.ownPartitions > 0 {
			return true
		}
	}
	return false
}

// lastingBrokerFailure returns an error that the brokers keep giving. A member that may not fetch has no record that could fail.
func (s *Source) lastingBrokerFailure() error {
	for _, p := range s.Health.Problems() {
		if p.Party == record.Broker && p.Latest.Sub(p.Since) >= trialPatience && time.Since(p.Latest) < quietPeriod {
			return p.Err
		}
	}
	return nil
}

func (s *Source) connect(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if err := s.Connect(ctx); err != nil {
		return fmt.Errorf("it has nothing to send, and cannot connect: %w", err)
	}
	return nil
}

// stayAway follows a session that has ended with errTrialFailed, and so has drained and committed its partitions.
func (s *Source) stayAway(memberID string, topics []string) {
	// The other members may be leaving at this moment too. So the group is checked again just before this one leaves, and ever after.
	isAlone := func() bool { return !s.viewGroup(memberID, topics).hasOtherMembers }
	if !s.isOnTrial() || isAlone() { // a request may have succeeded during the drain
		return
	}
	if err := s.leaveGroup(memberID); err != nil {
		s.reportError(fmt.Errorf("leave the group: %w", err))
		return
	}
	s.trial.absences++
	failure, wait := s.trialState.Load().Failure, rejoinBackoff.Wait(s.trial.absences)
	away := health.Trial{Failure: failure, RejoinsAt: time.Now().Add(wait)}
	s.trialState.Store(&away)
	defer s.trialState.Store(&health.Trial{Failure: failure})
	s.Log.Warn("the worker has given its partitions back to the group's other members", "cause", failure, "next_try_in", wait.Round(time.Second).String())
	for sleep(s.stopping, trialInterval) && time.Now().Before(away.RejoinsAt) {
		if isAlone() {
			s.Log.Info("joining again at once, because the group has no other member")
			return
		}
	}
}
