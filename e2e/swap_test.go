package e2e

import (
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

// The guide's warnings name two settings of Java Firehose. They stay in the deployment after the switch.
func TestSettingsThatTheSwapGuideNamesCauseNoWarning(t *testing.T) {
	r := newRig(t)
	env := rig.Env{"SOURCE_KAFKA_COMMIT_ONLY_CURRENT_PARTITIONS_ENABLE": "false", "APPLICATION_THREAD_CLEANUP_DELAY": "2000"}
	guide := readFile(t, rig.Path(t, "docs/moving-from-firehose.md"))
	for name := range env {
		contains(t, guide, name)
	}
	r.Kafka.Produce(orders(1)...)
	worker := r.Start(rig.PerRecord, exitAtEnd, env)
	equal(t, "the balance", worker.WaitClean(), rig.Balance{Consumed: 1, Delivered: 1})
	lacks(t, worker.Output(), `"WARN"`)
}
