package kafkaclient

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// LazyProducer connects when it is first used. So a worker can start while the brokers are down, and
// report that it is waiting for them. It is safe for concurrent use.
type LazyProducer struct {
	brokers []string
	config  *sarama.Config

	mu       sync.Mutex
	producer sarama.SyncProducer
	sending  sync.WaitGroup
}

// NewLazyProducer returns a producer that has not connected yet.
func NewLazyProducer(brokers []string, config *sarama.Config) *LazyProducer {
	return &LazyProducer{brokers: brokers, config: config}
}

// Send returns nil once the brokers have acknowledged all the messages. If it returns because ctx is
// done, sarama may still be using the messages, so the caller must not reuse their memory.
func (p *LazyProducer) Send(ctx context.Context, messages []*sarama.ProducerMessage) error {
	result := make(chan error, 1)
	p.sending.Go(func() { result <- p.send(messages) }) // sarama takes no context
	select {
	case err := <-result:
		return Explain(err)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *LazyProducer) send(messages []*sarama.ProducerMessage) error {
	producer, err := p.connect()
	if err == nil {
		err = producer.SendMessages(messages)
	}
	if failures, ok := errors.AsType[sarama.ProducerErrors](err); ok && len(failures) > 0 {
		return &WriteError{failures}
	}
	return err
}

// WriteError lists the messages of one Send that failed. The others are written.
type WriteError struct{ Failed sarama.ProducerErrors }

func (e *WriteError) Error() string { return e.Unwrap().Error() }

// Unwrap returns the cause of the first failure.
func (e *WriteError) Unwrap() error { return e.Failed[0].Err }

func (p *LazyProducer) connect() (producer sarama.SyncProducer, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.producer == nil {
		p.producer, err = sarama.NewSyncProducer(p.brokers, p.config)
	}
	return p.producer, err
}

// Close waits for the sends in flight, and disconnects.
func (p *LazyProducer) Close() error {
	p.sending.Wait()
	if p.producer == nil {
		return nil
	}
	return p.producer.Close()
}

// ErrorsOf returns the error of each message that was given to Send, which is nil if the message was written.
func ErrorsOf(messages []*sarama.ProducerMessage, err error) []error {
	partial, isPartial := errors.AsType[*WriteError](err)
	if !isPartial {
		return slices.Repeat([]error{err}, len(messages))
	}
	failed := make(map[*sarama.ProducerMessage]error, len(partial.Failed))
	for _, failure := range partial.Failed {
		failed[failure.Msg] = Explain(failure.Err)
	}
	results := make([]error, len(messages))
	for i, message := range messages {
		results[i] = failed[message]
	}
	return results
}
