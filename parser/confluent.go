package parser

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/firehose/firehose/record"
)

const (
	// maxCached limits the number of entries in each cache of a Confluent.
	maxCached = 1000
	// failedIDLifetime is how long the error for an unusable schema id is cached. The
	// cache saves a request for each bad record. It expires so that a schema that is
	// added to the registry later is found.
	failedIDLifetime = 10 * time.Second
)

// ConfluentConfig describes a registry with Confluent's REST API.
type ConfluentConfig struct {
	// URL is the address of the registry, and is required.
	URL string
	// Transport adds any credentials. It is http.DefaultTransport if nil.
	Transport http.RoundTripper
	// Timeout limits one request. Zero means 10 seconds.
	Timeout time.Duration
}

// Confluent finds the message type of records in Confluent's wire format. It is
// safe for concurrent use.
type Confluent struct {
	registry registry
	fetches  singleflight.Group

	mu       sync.RWMutex
	byPrefix map[string]*Message
	schemas  map[uint32]*registeredSchema
	// failedIDs is a separate cache, so that bad records cannot evict good schemas.
	failedIDs map[uint32]failedID
}

type failedID struct {
	err error
	at  time.Time
}

// NewConfluent returns a client that has not yet used the network.
func NewConfluent(config ConfluentConfig) *Confluent {
	headers := http.Header{"Accept": {"application/vnd.schemaregistry.v1+json, application/json"}}
	return &Confluent{
		registry: newRegistry(config.URL, headers, config.Transport, config.Timeout),
		byPrefix: map[string]*Message{}, schemas: map[uint32]*registeredSchema{}, failedIDs: map[uint32]failedID{},
	}
}

// Ping checks that the registry answers and accepts the credentials. An error wraps
// record.ErrUnavailable if the registry cannot be reached or is overloaded.
func (c *Confluent) Ping(ctx context.Context) error {
	var types []string
	return c.getJSON(ctx, "/schemas/types", "", &types)
}

// Message returns the message type that the prefix of data names. Pass whole
// records, with their prefix, to the methods of the result.
//
// The error is a *record.Failure if the prefix is invalid or its id has no usable
// schema. Any other problem with the registry, such as refused credentials, is not
// caused by the record, and the error wraps record.ErrUnavailable.
func (c *Confluent) Message(ctx context.Context, data []byte) (*Message, error) {
	prefix, _, err := splitPrefix(data)
	if err != nil {
		return nil, record.Undecodable(err)
	}
	c.mu.RLock()
	message := c.byPrefix[string(prefix)]
	c.mu.RUnlock()
	if message != nil {
		return message, nil
	}
	schema, err := c.schema(ctx, schemaID(prefix))
	if err != nil {
		return nil, err
	}
	if message, err = schema.message(indexesIn(prefix)); err != nil {
		return nil, record.Undecodable(fmt.Errorf("schema %d: %w", schemaID(prefix), err))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	addToCache(c.byPrefix, string(prefix), message)
	return message, nil
}

func (c *Confluent) schema(ctx context.Context, id uint32) (*registeredSchema, error) {
	result := c.fetches.DoChan(strconv.FormatUint(uint64(id), 10), func() (any, error) {
		// Other callers may be waiting for the same fetch, so it continues if this caller is
		// cancelled.
		return c.cachedOrFetched(context.WithoutCancel(ctx), id)
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case shared := <-result:
		return shared.Val.(*registeredSchema), shared.Err
	}
}

func (c *Confluent) cachedOrFetched(ctx context.Context, id uint32) (*registeredSchema, error) {
	c.mu.RLock()
	schema, earlier := c.schemas[id], c.failedIDs[id]
	c.mu.RUnlock()
	if schema != nil {
		return schema, nil
	}
	if time.Since(earlier.at) < failedIDLifetime {
		return nil, earlier.err
	}
	schema, err := c.fetch(ctx, id)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		addToCache(c.schemas, id, schema)
	case !errors.Is(err, record.ErrUnavailable):
		err = record.Undecodable(fmt.Errorf("schema %d: %w", id, err))
		addToCache(c.failedIDs, id, failedID{err, time.Now()})
	}
	return schema, err
}

// addToCache adds an entry. If the cache is full, it first removes a random one.
func addToCache[K comparable, V any](cache map[K]V, key K, value V) {
	for old := range cache {
		if len(cache) < maxCached {
			break
		}
		delete(cache, old)
	}
	cache[key] = value
}
