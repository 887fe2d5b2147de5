package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/firehose/firehose/internal/testing/rig"
)

// rewound runs a rewind, and returns "topic/partition from>to repeats skips" for each partition.
func rewound(t *testing.T, r *rig.Rig, env rig.Env, flags ...string) (moves []string) {
	t.Helper()
	plan := parsed[struct {
		Partitions []struct {
			Topic                         string
			Partition, To, Repeats, Skips int
			From                          *int
		}
	}](t, printed(t, r, env, append([]string{"rewind", "--json"}, flags...)...))
	for _, m := range plan.Partitions {
		moves = append(moves, fmt.Sprintf("%s/%d %s>%d %d %d", m.Topic[len(r.Kafka.Topic):], m.Partition, jsonOf(m.From), m.To, m.Repeats, m.Skips))
	}
	return moves
}

func TestRewindMovesEveryPartitionOfEveryTopic(t *testing.T) {
	markLong(t)
	t.Parallel()
	r := rig.New(t, rig.Config{Partitions: 3})
	r.Kafka.CreateTopic(r.Kafka.Topic+"-b", 1, nil)
	produce := func(suffix string, partition int32, hoursAgo ...int) {
		for _, hours := range hoursAgo {
			record := rig.Order(0, 0, partition, "")
			record.Topic, record.Timestamp = r.Kafka.Topic+suffix, time.Now().Add(-time.Duration(hours)*time.Hour)
			r.Kafka.Produce(record)
		}
	}
	produce("", 0, 5, 4, 1, 0)
	produce("", 1, 5, 4, 3)
	produce("-b", 0, 3, 1)
	// The sink's settings are missing, as they may be where an operator types the command.
	env := rig.Env{"SOURCE_KAFKA_TOPIC": r.Kafka.Topic + ".*"}
	equal(t, "a group that has never run", rewound(t, r, env, "--to", "earliest"), []string{"/0 null>0 0 0", "/1 null>0 0 0", "/2 null>0 0 0", "-b/0 null>0 0 0"})
	contains(t, printed(t, r, env, "rewind", "--to", "latest"), "check SOURCE_KAFKA_CONSUMER_GROUP_ID")
	r.Kafka.Commit(0, 4, "")
	r.Kafka.Commit(1, 1, "")

	want := []string{"/0 4>2 2 0", "/1 1>3 0 2", "/2 null>0 0 0", "-b/0 null>1 0 0"}
	equal(t, "the plan", rewound(t, r, env, "--to", "2h"), want)
	lacks(t, printed(t, r, env, "rewind", "--to", "2h"), "check SOURCE_KAFKA_CONSUMER_GROUP_ID")
	equal(t, "the commit after a plan", r.Kafka.Committed(0), 4)
	equal(t, "the move", rewound(t, r, env, "--to", time.Now().Add(-2*time.Hour).In(time.FixedZone("", 7*3600)).Format(time.RFC3339), "--execute"), want)
	equal(t, "one partition", rewound(t, r, env, "--to", "LATEST", "--topic", r.Kafka.Topic, "--partition", "0", "--execute"), []string{"/0 2>4 0 2"})
	equal(t, "what is left", r.Start(rig.PerRecord, env, exitAtEnd).WaitClean().Delivered, 1)

	exitsWith(t, command(r, env, "rewind"), 2, "--to")
	exitsWith(t, command(r, env, "rewind", "--to", "2026-03-05 14:00"), 2, "with its zone")
	exitsWith(t, command(r, env, "rewind", "--to", "2999-01-01"), 2, "future")
	exitsWith(t, command(r, env, "rewind", "--to", "1h", "--topic", "other"), 1, "does not read")
	exitsWith(t, command(r, env, "rewind", "--to", "1h", "--partition", "2"), 1, "no partition 2")
	exitsWith(t, command(r, rig.Env{"SOURCE_KAFKA_CONSUMER_GROUP_ID": ""}, "rewind", "--to", "1h"), 2, "SOURCE_KAFKA_CONSUMER_GROUP_ID")
}

func TestRewindToTheCommittedOffsetRepeatsWhatTheCheckpointHadSettled(t *testing.T) {
	markLong(t)
	r := newRig(t)
	r.Kafka.Produce(orders(10)...)
	r.Endpoint.Answer(refuse(map[int]int{0: 500}))
	// The ordering is part of the checkpoint's fingerprint. The rewind gets only the source's settings.
	worker := r.Start(rig.PerRecord, rig.Env{"SINK_HTTP_ORDERING": "none"})
	r.Await("the others", func() bool { return worker.Balance().Delivered == 9 })
	worker.Stop()
	equal(t, "the checkpoint's end", settledUpTo(r.Kafka.Metadata(0)), 10)
	equal(t, "a move to the end", rewound(t, r, nil, "--to", "latest"), []string{"/0 0>10 0 1"})
	equal(t, "the move", rewound(t, r, nil, "--to", "1h", "--execute"), []string{"/0 0>0 9 0"})
	r.Endpoint.Answer(always(rig.OK))
	equal(t, "delivered", r.Start(rig.PerRecord, rig.Env{"SINK_HTTP_ORDERING": "none"}, exitAtEnd).WaitClean().Delivered, 10)
}
