// Package kafka reads topics as a member of a consumer group, and commits what
// the engine has settled.
//
// The group's own claims stay paused and only say which partitions are ours; a
// plain consumer reads them. So a wait for the schema or the buffer never holds
// up a handover, and a partition can be read again from any offset without a
// rebalance.
package kafka

import (
	"context"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/record"
)

// Options are a source's settings.
type Options struct {
	Brokers []string
	// Topics matches whole names.
	Topics *regexp.Regexp
	Group  string
	Client *kafkaclient.Settings
	// ExitAtEnd ends the run at the end of what the topics held at start.
	ExitAtEnd bool
	Log       *slog.Logger
	Health    *health.Tracker
}

// Source is one member of a group.
type Source struct {
	Options
	engine *delivery.Engine

	clients
	// atStart counts the partitions that existed when the process first saw the
	// cluster, and ends holds where a drain ends. Both are set before the first join.
	atStart map[string]int
	ends    map[partitionID]int64

	// stopping is done once the run is to end, with its error as the cause.
	stopping context.Context
	stop     context.CancelCauseFunc
	readers  sync.WaitGroup

	// commitMu makes commits go one at a time, so that an old one cannot land after a new one.
	commitMu sync.Mutex
	mu       sync.Mutex
	claims   map[partitionID]*claim
	// readTurns lets a partition's reader wait for that of its last claim to let go.
	readTurns map[partitionID]*sync.Mutex
	// uncommitted is why the last commit of a stop failed.
	uncommitted error

	joined                        atomic.Bool
	commits, commitFailures, gaps atomic.Int64
}

type partitionID struct {
	topic     string
	partition int32
}

// Why a session ends while its partitions are still ours.
var (
	errStopping      = errors.New("the worker is stopping")
	errTopicsChanged = errors.New("the matching topics changed")
)

// New returns a source. It connects when it is run.
func New(options Options) *Source {
	return &Source{Options: options, claims: map[partitionID]*claim{}, readTurns: map[partitionID]*sync.Mutex{}}
}

// Run feeds the engine until ctx is done, then drains, commits and leaves the group.
func (s *Source) Run(ctx context.Context, engine *delivery.Engine) error {
	s.engine = engine
	s.stopping, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	defer s.stop(errStopping)
	defer context.AfterFunc(ctx, func() { s.stop(errStopping) })()
	if err := s.open(s.Brokers, s.Group, s.Client.Config); err != nil {
		return errors.Join(err, s.close())
	}

	// The session outlives the stop until every claim is committed: a member
	// that has stopped answering rebalances has its commits refused.
	member, leave := context.WithCancelCause(context.Background())
	left := make(chan struct{})
	go func() {
		defer close(left)
		s.participate(member)
		s.readers.Wait()
		_ = s.close() // nothing is left to save
	}()
	<-s.stopping.Done()
	s.awaitClaims()
	leave(errStopping)
	// A join cannot be interrupted, and may be waiting for a dead member or a dead broker.
	select {
	case <-left:
	case <-time.After(3 * time.Second):
		s.Log.Warn("could not leave the group in time; its other members will notice after the session time-out")
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.stopping); !errors.Is(err, errStopping) {
		return err
	}
	return s.uncommitted
}

// participate keeps the source in its group until ctx is done.
func (s *Source) participate(ctx context.Context) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	helpers.Go(func() { s.commitRegularly(ctx) })
	helpers.Go(func() {
		for err := range s.group.Errors() {
			s.reportError(err)
		}
	})
	defer func() { _ = s.group.Close() }() // if the broker is not told, the session times out

	for failures := 0; s.stopping.Err() == nil; {
		err := s.consume(ctx)
		if err == nil {
			failures = 0
		} else if s.stopping.Err() == nil {
			s.reportError(err)
			failures++
		}
		// Never at once: a claim that cannot start ends its session without an error.
		reconnect.Sleep(s.stopping, failures+1)
	}
}

var reconnect = delivery.Backoff{Growth: delivery.Exponential, Initial: 50 * time.Millisecond, Max: 2 * time.Second, Rate: 2, Jitter: true}

// consume runs one session.
func (s *Source) consume(ctx context.Context) error {
	topics, err := s.matchingTopics()
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer end(errStopping)
	watcher.Go(func() { s.watchTopics(ctx, topics, end) })
	if err := s.group.Consume(ctx, topics, handler{s}); ctx.Err() == nil {
		return err
	}
	return nil
}

// fatalErrors are the errors that only a change of settings mends.
var fatalErrors = []error{
	sarama.ErrGroupAuthorizationFailed, sarama.ErrInvalidGroupId, sarama.ErrInvalidSessionTimeout,
	sarama.ErrInconsistentGroupProtocol, sarama.ErrFencedInstancedId,
}

// reportError reports an error of the cluster's, and stops the source if waiting is of no use.
func (s *Source) reportError(err error) {
	err = kafkaclient.Explain(err)
	// Credentials that have worked may be in the middle of a rotation.
	refused := !s.joined.Load() && (errors.Is(err, sarama.ErrSASLAuthenticationFailed) || errors.Is(err, sarama.ErrUnsupportedSASLMechanism))
	if refused || slices.ContainsFunc(fatalErrors, func(target error) bool { return errors.Is(err, target) }) {
		s.stop(err)
		return
	}
	s.Health.Failed(record.Broker, err)
}

// awaitClaims waits until every claim has made its last commit.
func (s *Source) awaitClaims() {
	for _, c := range s.currentClaims() {
		<-c.released
	}
}

func (s *Source) currentClaims() []*claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	claims := make([]*claim, 0, len(s.claims))
	for _, c := range s.claims {
		claims = append(claims, c)
	}
	return claims
}

// Status is safe in parallel.
func (s *Source) Status() health.Consumer {
	status := health.Consumer{Joined: s.joined.Load(), Commits: s.commits.Load(), CommitFailures: s.commitFailures.Load(), Gaps: s.gaps.Load()}
	for _, c := range s.currentClaims() {
		status.Partitions = append(status.Partitions, health.Partition{Topic: c.topic, Partition: c.partition, End: c.highWater.Load(), Committed: c.committed.Load()})
	}
	return status
}
