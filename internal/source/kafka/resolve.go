package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/IBM/sarama"

	"github.com/firehose/firehose/internal/client/kafkaclient"
	"github.com/firehose/firehose/internal/client/kafkafetch"
	"github.com/firehose/firehose/internal/delivery/parking"
	"github.com/firehose/firehose/record"
)

// resolve reads the records by whose offsets a checkpoint names its keys.
func (c *claim) resolve(ctx context.Context, checkpoint *parking.Checkpoint) error {
	wanted, keys := checkpoint.Unresolved(), map[int64][]parking.Lane{}
	var reader kafkafetch.ChunkReader
	read := func(chunk kafkafetch.Chunk, err error) error {
		if err != nil {
			return err
		}
		reached, readErr := reader.Read(&chunk, wanted[0], func(r *record.Record) bool {
			for len(wanted) > 0 && wanted[0] <= r.Offset && err == nil {
				if wanted[0] == r.Offset {
					keys[r.Offset], err = c.source.engine.LanesOf(ctx, r)
				}
				wanted = wanted[1:]
			}
			return len(wanted) > 0 && err == nil
		})
		for len(wanted) > 0 && wanted[0] < reached {
			wanted = wanted[1:]
		}
		c.refetchBytes = maxRefetchBytes
		return cmp.Or(err, readErr)
	}
	for len(wanted) > 0 {
		err := c.fetchAgain(ctx, c.feed.layout, wanted[0], read)
		if errors.Is(err, sarama.ErrOffsetOutOfRange) || errors.Is(err, kafkaclient.ErrBatchTooLarge) {
			break
		} else if err != nil {
			return err
		}
	}
	if !checkpoint.Resolve(keys) {
		c.source.Log.Warn("a record that the commit's metadata names is gone or has another key, so later records may be sent again",
			"topic", c.Topic, "partition", c.Partition, "offset", checkpoint.High)
	}
	return nil
}
