package parking

import (
	"slices"
	"testing"
	"time"
)

// Probes go to the group that has waited longest. A key that kept its old time would be chosen again and again.
func TestInvitedKeyInsideItsDestinationsGroupHasHadItsTurn(t *testing.T) {
	table := NewTable(Checkpoint{High: 100, Exceptions: []Exception{
		{From: 10, Destination: 7, IsDestination: true}, {From: 50, Key: 1, Destination: 7},
	}}, true)
	key := func() Group {
		groups := slices.Collect(table.Groups)
		return groups[slices.IndexFunc(groups, func(g Group) bool { return !g.IsDestination })]
	}
	table.Invite(key(), time.Minute)
	if due := key().Due; due != time.Minute {
		t.Errorf("the key was last served at %v, want %v", due, time.Minute)
	}
}
