//go:build release

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

// The first release commits no checkpoints, and the second commits those of version 1.
const firstRelease, secondRelease = "abd5c09", "d0d343a"

// buildRelease builds a released commit from git's history, and returns the path of its binary.
func buildRelease(t *testing.T, releaseCommit string) string {
	t.Helper()
	folder := t.TempDir()
	archive := filepath.Join(folder, "release.tar")
	if output, err := exec.CommandContext(t.Context(), "git", "-C", rig.Path(t, "."), "archive", "--output", archive, releaseCommit).CombinedOutput(); err != nil {
		t.Fatalf("this test builds commit %s, so it needs a git clone with that history (try git fetch --unshallow): %v\n%s", releaseCommit, err, output)
	}
	for _, args := range [][]string{{"tar", "-xf", archive}, {"go", "build", "-buildvcs=false", "-o", "released", "./cmd/firehose"}} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir, cmd.Env = folder, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, output)
		}
	}
	return filepath.Join(folder, "released")
}

func TestTakeoverBetweenTheReleaseAndThisBuildLosesNothing(t *testing.T) {
	release := rig.Command{Binary: buildRelease(t, firstRelease), Env: clientID("release")}

	t.Run("the release follows a checkpoint", func(t *testing.T) {
		r := newRigAfterAStop(t, stuckCase{byTenant, hasTenant3})
		r.Env = rig.Merge(r.Env, rig.PerRecord)
		r.StartCommand(release)
		r.Finish()
		equal(t, "duplicates", r.Ledger.Duplicates(), 297)
	})

	// The release gets a part of the way, so a checkpoint that it left in place would now be out of date.
	t.Run("this build follows the release, which has followed a checkpoint", func(t *testing.T) {
		r := newRigAfterAStop(t, stuckCase{nil, hasKey3})
		r.Env = rig.Merge(r.Env, rig.PerRecord)
		r.Endpoint.Answer(failWhere(func(id int) bool { return id == 203 }))
		worker := r.StartCommand(release)
		r.Await("the release to commit", func() bool { return r.Kafka.Committed(0) == 203 })
		worker.Stop()
		equal(t, "the release's metadata", r.Kafka.Metadata(0), "")
		r.Endpoint.Answer(always(rig.OK))
		equal(t, "delivered", r.Start(exitAtEnd).WaitClean().Delivered, 400-203)
		r.Ledger.Check()
	})

	t.Run("a rolling update and its rollback, with parked keys", func(t *testing.T) {
		r := newRigWithBacklog(t, rig.Config{}, 8000)
		r.Env = rig.Merge(r.Env, quickParking)
		isStuck := func(id int) bool { return id%40 < 4 } // one key in each partition
		r.Endpoint.Answer(failWhere(isStuck))
		old := r.StartCommand(release)
		r.AwaitArrived(200)
		ours := r.Start()
		awaitMembers(r, 2, 4)
		old.Stop()
		awaitAllBut(r, 8000, isStuck)
		awaitParked(r, ours)
		r.StartCommand(release)
		awaitMembers(r, 2, 4)
		ours.Stop()
		r.Endpoint.Answer(always(rig.OK))
		r.Finish()
	})
}

func TestThisBuildTakesOverWhatTheSecondReleaseHasParkedAndRepeatsNothing(t *testing.T) {
	release := rig.Command{Binary: buildRelease(t, secondRelease), Env: clientID("release")}
	const count = 4000
	for name, c := range stuckCases {
		for _, isRolling := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, rolling: %t", name, isRolling), func(t *testing.T) {
				t.Parallel()
				r := rig.New(t, rig.Config{Partitions: 2})
				r.Env = rig.Merge(r.Env, quickParking, c.env)
				r.Produce(tenantOrders(0, count, 2)...)
				r.Endpoint.Answer(failWhere(c.isStuck))
				old := r.StartCommand(release)
				awaitAllBut(r, count, c.isStuck)
				awaitParked(r, old)
				r.Await("a checkpoint of version 1", func() bool { return strings.HasPrefix(r.Kafka.Metadata(0), "firehose1:") })
				if !isRolling {
					old.Stop()
				}
				ours := r.Start()
				if isRolling {
					awaitMembers(r, 2, 2)
					old.Stop()
				}
				// New records of the stuck keys must wait behind the parked ones.
				r.Produce(tenantOrders(count, 400, 2)...)
				awaitAllBut(r, count+400, c.isStuck)
				r.Endpoint.Answer(always(rig.OK))
				c.finish(t, r)
				lacks(t, ours.Output(), "ignoring the commit's metadata")
			})
		}
	}
}

func TestCheckpointThatTheSecondReleaseWroteWithADestinationsFileRepeatsNothing(t *testing.T) {
	release := rig.Command{Binary: buildRelease(t, secondRelease)}
	r := newRig(t)
	file := newDestinationsFile(t, r.Endpoint)
	// Tenant 2 is down, and tenant 3 is not listed.
	r.Env = rig.Merge(r.Env, quickParking, file.write(listTenants("")))
	r.Produce(tenantOrders(0, 2000, 1)...)
	r.Endpoint.Answer(refusePath("/2", 500))
	old := r.StartCommand(release)
	r.AwaitArrived(1000)
	awaitParked(r, old)
	old.Stop()
	contains(t, r.Kafka.Metadata(0), "firehose1:")
	file.write(listTenants(`, "hook": {"tenant": "tenant-3", "url": "{{SINK}}/3"}`))
	r.Endpoint.Answer(always(rig.OK))
	r.Start()
	finishWithoutRepeats(t, r)
}

func TestStuckKeyOfTheSecondReleaseOutlastsTheChangeToNamedEntries(t *testing.T) {
	release := buildRelease(t, secondRelease)
	r := newRig(t)
	file := newDestinationsFile(t, r.Endpoint)
	stopWithAStuckKey(r, rig.Command{Binary: release, Env: rig.Merge(file.write(`{"a": {"url": "{{SINK}}/hook"}}`), byEvent)}, 2)
	r.Start(file.write("{"+hookEntry+"}"), byEvent, exitAtEnd).WaitClean()
	equal(t, "the entry's events", distinctEvents(t, r, "/hook"), []int{0, 1, 2, 3})
}
