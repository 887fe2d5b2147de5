package delivery

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/firehose/firehose/internal/delivery/gate"
	"github.com/firehose/firehose/internal/delivery/parking"
)

// A probing destination's records may all be parked, and those in memory may all be bad. So the second reader
// fetches one for it at a time: a record that has not been tried, or else one whose retry is due.

const (
	// inviteTime is the rest for each parked group between two searches for probes. A search takes about a tenth of this time.
	inviteTime = 500 * time.Nanosecond
	// maxInviteWait is the longest time for which a destination is probed only with the failed records in memory.
	maxInviteWait = 4 * time.Second
)

// wantsProbe reports whether a probing destination takes a record that the second reader has come to.
func (s *scheduler) wantsProbe(d *destination, isRetry bool) bool {
	if b := &s.buffer; b.byKind[probe] > 0 && (b.free(probe) <= 0 || b.used >= b.limit) {
		return false
	}
	if isRetry {
		return d.wantsParkedRetry || len(d.backingOff) == 0
	}
	return !d.hasUntried()
}

// lacksProbe reports whether it is time to fetch probes for a destination. The longer it has been failing, the less likely
// it is that only its records are bad. So while it has one to retry, the wait grows with the length of the trouble.
func (s *scheduler) lacksProbe(d *destination) bool {
	if d.State(s.now) != gate.Probing || d.hasUntried() {
		return false
	}
	// The time is rounded down, so that destinations which are down together share their fetches.
	wait := min((s.now-d.BlockedSince())/2, maxInviteWait)
	return len(d.backingOff)+d.InFlight() == 0 || d.IsRefusing() || s.now.Truncate(wait) > d.invitedAt
}

func (s *scheduler) isAnyProbeLacking() bool {
	for _, d := range s.sharing.byName {
		if s.lacksProbe(d) {
			return true
		}
	}
	return false
}

type invitation struct {
	stream *Stream
	parking.Group
	// turn ranks the group's partition. The partitions get a new random order each second.
	turn uint64
}

// compare puts untried records first. It then goes by the partition's turn, and then prefers the group that has waited longest.
// Among groups that have never been served, the newest goes first, because bad records often come in a run.
func (a invitation) compare(b invitation) int {
	switch {
	case a.HasFailed && !b.HasFailed:
		return 1
	case b.HasFailed && !a.HasFailed:
		return -1
	}
	return cmp.Or(cmp.Compare(a.turn, b.turn), cmp.Compare(a.Due, b.Due), cmp.Compare(b.Next, a.Next), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Destination, b.Destination))
}

// inviteProbes chooses a parked group for each probing destination that has no untried record in memory.
func (s *scheduler) inviteProbes() {
	if s.parkedGroups == 0 || s.now < s.invitesAt || s.buffer.free(probe) <= 0 || !s.isAnyProbeLacking() {
		return
	}
	s.invitesAt = s.now + time.Duration(s.parkedGroups)*inviteTime
	best := map[*destination]invitation{}
	for i, st := range s.partitions {
		// A fixed rotation could starve a partition. Probes that come at a regular interval could always
		// pass it over, and if its fetches are slow, the next partition's record could always come first.
		turn := rand.NewPCG(uint64(s.now/time.Second), uint64(i)).Uint64()
		for g := range st.parking.Groups {
			d := s.destinationByID(g.Destination)
			if d == nil || !s.lacksProbe(d) || !s.wantsProbe(d, g.HasFailed) {
				continue
			}
			// A destination's group may have no record left to fetch. It would be chosen every time, as it has not failed.
			if g.HasFailed && g.Due > s.now || !g.IsDestination && st.lanes[g.Key] != nil || g.Next >= st.sweepEnd() {
				continue
			}
			if other, isKnown := best[d]; !isKnown || other.compare(invitation{st, g, turn}) > 0 {
				best[d] = invitation{st, g, turn}
			}
		}
	}
	chosen := slices.SortedFunc(maps.Values(best), invitation.compare)
	for _, i := range chosen[:min(len(chosen), max(1, s.buffer.free(probe)/max(1, s.lastItemSize)))] {
		i.stream.parking.Invite(i.Group, s.now)
	}
}
