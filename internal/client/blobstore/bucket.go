// Package blobstore writes, reads and lists the objects of a bucket in S3 or Google Cloud Storage.
//
// It calls their HTTP APIs directly, because the binary's budget for size has no room for the
// official clients. Credentials are added by the transport that it is given.
package blobstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/firehose/firehose/auth"
	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/internal/client/redact"
)

// maxResponseBytes limits an object or a page of a listing, which is read into memory.
const maxResponseBytes = 1 << 30

// Object describes a stored object.
type Object struct {
	Name    string
	Size    int64
	Created time.Time
}

// Listing is the result of a search for names that start with a prefix.
type Listing struct {
	Objects []Object
	// Folders are the distinct starts of the longer names, each with its final slash.
	Folders []string
}

// api has what differs between the stores.
type api interface {
	create(name string, content []byte) request
	// confirmsCreation reports whether a response proves that the object is stored.
	confirmsCreation(name string, r response) bool
	get(name string) request
	list(prefix, delimiter, page string) request
	// parseListing also returns the token of the next page, or "" after the last one.
	parseListing(body []byte) (Listing, string, error)
	// explain returns the message of an error response, or "" if it has none.
	explain(body []byte) string
}

type request struct {
	method, url string
	header      http.Header
	body        []byte
}

type response struct {
	status int
	header http.Header
	body   []byte
	// sent is the request with its credentials, which an error must not repeat.
	sent *http.Request
}

// Bucket is one bucket. It is safe for concurrent use.
type Bucket struct {
	// URL names the bucket in messages, such as s3://letters.
	URL   string
	Retry Retry

	api       api
	transport http.RoundTripper
}

// Create stores an object under a name that has never been used. A nil error promises that the store has it.
func (b *Bucket) Create(ctx context.Context, name string, content []byte) error {
	return b.call(ctx, "write", name, b.api.create(name, content), func(r response) error {
		switch {
		case b.api.confirmsCreation(name, r):
			return nil
		case r.status/100 == 2:
			return fmt.Errorf("status %d, but the answer is not that of an object store; check the endpoint", r.status)
		}
		return b.refusal(r)
	})
}

// Get returns an object's content. If the object does not exist, the error matches fs.ErrNotExist.
func (b *Bucket) Get(ctx context.Context, name string) (content []byte, err error) {
	err = b.call(ctx, "read", name, b.api.get(name), func(r response) error {
		if r.status != http.StatusOK {
			return b.refusal(r)
		}
		content = r.body
		return nil
	})
	return content, err
}

// List returns the objects whose names start with the prefix.
func (b *Bucket) List(ctx context.Context, prefix string) ([]Object, error) {
	listing, err := b.list(ctx, prefix, "")
	return listing.Objects, err
}

// Folders returns the folders directly below a prefix that is empty or ends with a slash.
func (b *Bucket) Folders(ctx context.Context, prefix string) ([]string, error) {
	listing, err := b.list(ctx, prefix, "/")
	return listing.Folders, err
}

func (b *Bucket) list(ctx context.Context, prefix, delimiter string) (all Listing, err error) {
	for page := ""; ; {
		err := b.call(ctx, "list", prefix, b.api.list(prefix, delimiter, page), func(r response) error {
			if r.status != http.StatusOK {
				return b.refusal(r)
			}
			listing, next, err := b.api.parseListing(r.body)
			if err != nil {
				return fmt.Errorf("the answer is not a listing: %w", err)
			}
			if next != "" && next == page {
				return errors.New("the store repeats a page of the listing")
			}
			all.Objects, all.Folders, page = append(all.Objects, listing.Objects...), append(all.Folders, listing.Folders...), next
			return nil
		})
		if err != nil || page == "" {
			return all, err
		}
	}
}

// call sends a request until accept takes its response, or the retries end.
func (b *Bucket) call(ctx context.Context, action, name string, r request, accept func(response) error) error {
	return b.Retry.run(ctx, func(ctx context.Context) error {
		answer, err := b.send(ctx, r)
		if err == nil {
			err = accept(answer)
		}
		if err != nil {
			return fmt.Errorf("%s %s/%s: %w", action, b.URL, name, err)
		}
		return nil
	})
}

func (b *Bucket) send(ctx context.Context, r request) (response, error) {
	sent, err := http.NewRequestWithContext(ctx, r.method, r.url, bytes.NewReader(r.body))
	if err != nil {
		return response{}, httpclient.Cause(err)
	}
	if r.header != nil {
		sent.Header = r.header.Clone()
	}
	sent.Header.Set("User-Agent", "firehose")
	answer, err := b.transport.RoundTrip(sent)
	if err != nil {
		return response{}, noAnswer(ctx, httpclient.Cause(err))
	}
	defer answer.Body.Close()
	body, isCut, err := httpclient.ReadBody(answer, maxResponseBytes)
	if err != nil {
		return response{}, noAnswer(ctx, err)
	}
	if isCut {
		return response{}, fmt.Errorf("it is larger than %d MiB", maxResponseBytes>>20)
	}
	if answer.Request != nil {
		sent = answer.Request
	}
	return response{answer.StatusCode, answer.Header, body, sent}, nil
}

// connectionError is a request that got no complete answer.
type connectionError struct{ error }

func (e connectionError) Unwrap() error { return e.error }

var errTimeout = errors.New("no complete answer within the timeout")

func noAnswer(ctx context.Context, err error) connectionError {
	// An error that says more, such as that the credentials were late, is kept.
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && !errors.Is(err, auth.ErrToken) {
		return connectionError{errTimeout}
	}
	return connectionError{err}
}

// statusError is a request that the store has refused.
type statusError struct {
	status  int
	message string
}

func (e statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("status %d: %s", e.status, e.message), ": ")
}

func (e statusError) Is(target error) bool {
	return target == fs.ErrNotExist && e.status == http.StatusNotFound
}

func (b *Bucket) refusal(r response) error {
	message := r.body
	if explained := b.api.explain(r.body); explained != "" {
		message = []byte(explained)
	}
	var secrets redact.Secrets
	_, credentials, _ := strings.Cut(r.sent.Header.Get("Authorization"), " ")
	secrets.Add(credentials, r.sent.Header.Get("X-Amz-Security-Token"))
	return statusError{r.status, secrets.Excerpt(message, false)}
}
