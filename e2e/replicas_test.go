//go:build realkafka || soak

package e2e

import (
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

// awaitReplicas waits until all the replicas of every topic are in sync, after which another broker may be stopped.
func awaitReplicas(t *testing.T, r *rig.Rig) {
	r.Await("the replicas to catch up", func() bool {
		topics, err := r.Kafka.Admin.ListTopicsWithInternal(t.Context())
		for _, topic := range topics {
			for _, partition := range topic.Partitions {
				if len(partition.ISR) < len(partition.Replicas) {
					return false
				}
			}
		}
		return err == nil
	})
}
