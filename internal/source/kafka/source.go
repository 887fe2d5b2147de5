// Package kafka reads topics as a member of a consumer group, and commits what the engine has settled.
//
// sarama runs the group, but its claims stay paused and only tell which partitions this member owns.
// A prefetcher fetches those partitions within one budget, and each has a reader that offers its records
// to the engine. So a wait for the schema or the buffer never delays a rebalance. A second reader fetches
// the records that the engine has parked.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/delivery"
	"github.com/firehose/firehose/internal/delivery/policy"
	"github.com/firehose/firehose/internal/observe/health"
	"github.com/firehose/firehose/internal/option"
	"github.com/firehose/firehose/record"
)

// Options are a source's settings.
type Options struct {
	Brokers []string
	// Topics must match a topic's whole name.
	Topics *regexp.Regexp
	Group  string
	Client *kafkaclient.Settings
	// ExitAtEnd ends the run once the records that were in the topics at the start are committed.
	ExitAtEnd bool
	// HasTrial makes the member show that it can deliver. See trial.go. Connect must then be set. It
	// tests as much of the sink as is possible without a record.
	HasTrial bool
	Connect  func(context.Context) error
	// SharesRateLimits gives the engine only this member's share of each rate limit.
	SharesRateLimits bool
	// BufferBytes is the size of the engine's buffer. Fetched records may take half as much again.
	BufferBytes int
	// Fingerprint returns a hash of what decides a record's key and destination. After a new schema
	// has been used to render a record, it must return the hash for that schema. It is called in parallel.
	Fingerprint func() uint64
	Log         *slog.Logger
	Health      *health.Tracker
	// Names gives the names of the options for messages. It may be nil.
	Names option.Names
}

// Source is one member of a group.
type Source struct {
	Options
	engine *delivery.Engine

	clients
	prefetcher *prefetcher
	refetchers *refetchers
	workspaces *workspaces
	requests   requests
	// initial has the topics as they were when the process first reached the cluster. ends has the
	// offsets at which ExitAtEnd stops reading, and endsAtStart those at which latest starts. All are set
	// before the first join.
	initial           map[string]initialTopic
	ends, endsAtStart map[partitionID]int64

	// stopping is done once the run must end. Its cause is errStopping, or the error that ends the run.
	stopping context.Context
	stop     context.CancelCauseFunc
	readers  sync.WaitGroup

	// commitMu allows one commit at a time, so that an older offset cannot overwrite a newer one.
	commitMu sync.Mutex
	// metadataLimit is the longest metadata that is committed, and requestLimit is the largest
	// commit request, in bytes. Each shrinks if a broker refuses a commit for that reason.
	metadataLimit, requestLimit int

	mu     sync.Mutex
	claims map[partitionID]*claim
	// partitionCount counts the partitions of all members. It is kept only with SharesRateLimits.
	partitionCount int
	// lastCommitErr is set if a partition's last commit failed while the source was stopping.
	lastCommitErr error

	// completeSubscription is the Subscription of this member's checkpoints. See hasHadEveryOffset.
	completeSubscription atomic.Uint32

	trial      trial
	trialState atomic.Pointer[health.Trial]

	joined                        atomic.Bool
	commits, commitFailures, gaps atomic.Int64
}

type partitionID = kafkaclient.PartitionID

// These are causes for ending a session after which the member still owns its partitions.
var (
	errStopping      = errors.New("the worker is stopping")
	errTopicsChanged = errors.New("the matching topics changed")
)

// New returns a source. It does not connect until Run is called.
func New(options Options) *Source {
	s := &Source{
		Options: options, claims: map[partitionID]*claim{}, workspaces: newWorkspaces(),
		metadataLimit: defaultMetadataLimit, requestLimit: defaultRequestLimit,
	}
	s.requests = s.newRequests()
	s.trialState.Store(&health.Trial{})
	return s
}

// Run feeds the engine until ctx is done, then drains, commits and leaves the group.
func (s *Source) Run(ctx context.Context, engine *delivery.Engine) error {
	s.engine = engine
	s.stopping, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	defer s.stop(errStopping)
	defer context.AfterFunc(ctx, func() { s.stop(errStopping) })()
	if err := s.open(s.Brokers, s.Group, s.Client.Config, s.requests.newest.ask); err != nil {
		return errors.Join(err, s.close())
	}

	s.prefetcher, s.refetchers = newPrefetcher(s), newRefetchers(s.Client.Config)

	// The member stays in the group until every claim has made its last commit. The broker refuses
	// commits from a member that no longer takes part in rebalances.
	membership, leave := context.WithCancelCause(context.Background())
	left := make(chan struct{})
	go func() {
		defer close(left)
		s.stayInGroup(membership)
		s.readers.Wait()
		s.refetchers.close()
		_ = s.close() // all commits are done, so an error here loses nothing
	}()
	<-s.stopping.Done()
	s.awaitClaims()
	leave(errStopping)
	// The wait is limited because a join cannot be interrupted, and it may be waiting for a member or
	// a broker that is down.
	select {
	case <-left:
	case <-time.After(3 * time.Second):
		s.Log.Warn("could not leave the group in time; its other members will notice after the session timeout")
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := context.Cause(s.stopping); !errors.Is(err, errStopping) {
		return err
	}
	return s.lastCommitErr
}

// stayInGroup runs one session after another until the source is stopping. ctx ends the last session.
func (s *Source) stayInGroup(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { s.commitRegularly(ctx) })
	background.Go(func() { s.prefetcher.run(ctx) })
	background.Go(func() { s.watchRetention(ctx) })
	background.Go(func() {
		for err := range s.group.Errors() {
			s.reportError(err)
		}
	})
	defer func() { _ = s.group.Close() }() // if this fails, the broker removes the member after the session timeout

	for failures := 0; s.stopping.Err() == nil; {
		err := s.runSession(ctx)
		if err == nil {
			failures = 0
		} else if s.stopping.Err() == nil {
			s.reportError(err)
			failures++
			if kafkaclient.IsDenied(err) {
				s.disconnectMember()
			}
		}
		// Always wait before the next session. A claim that cannot start ends its session without an
		// error, which would otherwise cause a busy loop.
		reconnectBackoff.Sleep(s.stopping, failures+1)
	}
}

var reconnectBackoff = policy.Backoff{Growth: policy.Exponential, Initial: 50 * time.Millisecond, Max: 2 * time.Second, Rate: 2, Jitter: rand.Float64}

// runSession joins the group, and returns when that session ends.
func (s *Source) runSession(ctx context.Context) error {
	topics, err := s.topicsToSubscribe()
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	h := &handler{Source: s, topics: topics, end: end}
	h.watchers.Go(func() { s.watchTopics(ctx, topics, end) })
	if s.SharesRateLimits {
		s.updateRateShare(topics)
		h.watchers.Go(func() { s.followRateShare(ctx, topics) })
	}
	err = s.group.Consume(ctx, topics, h)
	if ctx.Err() != nil {
		err = nil
	}
	end(errStopping)
	h.watchers.Wait()
	if errors.Is(context.Cause(ctx), errTrialFailed) {
		s.stayAway(h.memberID, topics)
	}
	return err
}

// fatalErrors are the errors that only a change of settings can fix.
var fatalErrors = []error{
	sarama.ErrInvalidGroupId, sarama.ErrInvalidSessionTimeout, sarama.ErrInconsistentGroupProtocol, sarama.ErrFencedInstancedId,
}

// fatalAtStart are fatal only before the first join. Later, the cause may be a rotation or a renewal
// of the credentials that is still in progress.
var fatalAtStart = []error{sarama.ErrSASLAuthenticationFailed, sarama.ErrUnsupportedSASLMechanism, sarama.ErrGroupAuthorizationFailed}

func isAny(err error, targets []error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// reportError reports an error from the cluster to the health tracker. If a retry cannot help, it
// stops the source instead.
func (s *Source) reportError(err error) {
	err = kafkaclient.Explain(err)
	if isAny(err, fatalErrors) || !s.joined.Load() && isAny(err, fatalAtStart) {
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

// Status returns the member's counters and partitions. It is safe for concurrent use.
func (s *Source) Status() health.Consumer {
	status := health.Consumer{Joined: s.joined.Load(), Commits: s.commits.Load(), CommitFailures: s.commitFailures.Load(), Gaps: s.gaps.Load()}
	if status.Joined && s.isOnTrial() { // the engine is set before the first join
		status.Trial = s.trialState.Load()
	}
	for _, c := range s.currentClaims() {
		status.Partitions = append(status.Partitions, health.Partition{
			Topic: c.Topic, Partition: c.Partition, End: c.feed.highWatermark.Load(), Committed: c.committed.Load(), Repeats: c.repeats.Load(),
			Retention: *cmp.Or(c.retention.Load(), &health.Retention{}),
		})
	}
	return status
}
