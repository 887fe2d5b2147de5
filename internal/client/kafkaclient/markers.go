package kafkaclient

import (
	"slices"

	"github.com/IBM/sarama"
)

// SkipMarkers returns the offset of the next record that a consumer would receive, as far as one fetch
// shows. sarama silently skips transaction markers, aborted records and compacted batches. If a
// partition ends with those, its lag would never reach zero, and a worker that is set to exit at the
// end would never exit.
//
// If there is an error, or the result is not certain, SkipMarkers returns the offset that it was given.
func SkipMarkers(client sarama.Client, topic string, partition int32, offset int64) int64 {
	leader, err := client.Leader(topic, partition)
	if err != nil {
		return offset
	}
	const maxBytes = 64 << 10
	// Version 10 is the first that may carry zstd.
	request := &sarama.FetchRequest{Version: 10, MaxBytes: maxBytes, Isolation: client.Config().Consumer.IsolationLevel, SessionEpoch: -1}
	request.AddBlock(topic, partition, offset, maxBytes, -1)
	response, err := leader.Fetch(request)
	if err != nil {
		return offset
	}
	block := response.GetBlock(topic, partition)
	if block == nil || block.Err != sarama.ErrNoError {
		return offset
	}
	aborted := block.AbortedTransactions
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil || batch.PartialTrailingRecord {
			break
		}
		covers := func(t *sarama.AbortedTransaction) bool {
			return t.ProducerID == batch.ProducerID && t.FirstOffset <= batch.LastOffset()
		}
		switch {
		case batch.Control:
			aborted = slices.DeleteFunc(aborted, covers) // the marker ends that transaction
		case batch.IsTransactional && slices.ContainsFunc(aborted, covers):
		case slices.ContainsFunc(batch.Records, func(r *sarama.Record) bool { return batch.FirstOffset+r.OffsetDelta >= offset }):
			return offset
		}
		offset = max(offset, batch.LastOffset()+1)
	}
	return offset
}
