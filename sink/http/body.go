package httpsink

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/firehose/firehose/record"
)

// minPooledSize is the size of the smallest body whose buffer is reused. A
// smaller body is sent as a plain bytes.Reader, because net/http then writes it
// together with the headers, which saves a system call.
const minPooledSize = 16 << 10

// body is the body of a request. The transport may still read it after the
// response has arrived. So a pooled body counts its references, and returns to
// the pool only when Send has released it and every reader has been closed.
type body struct {
	data       []byte
	compressed bool
	pooled     bool
	references atomic.Int32
}

var bodies = sync.Pool{New: func() any { return &body{pooled: true} }}

func newBody(size int) *body {
	if size < minPooledSize {
		return &body{data: make([]byte, 0, size)}
	}
	b := bodies.Get().(*body)
	b.data, b.compressed = slices.Grow(b.data[:0], size), false
	b.references.Store(1)
	return b
}

func (b *body) release() {
	if b != nil && b.pooled && b.references.Add(-1) == 0 {
		bodies.Put(b)
	}
}

func (b *body) attachTo(request *http.Request) {
	request.ContentLength, request.Body = int64(len(b.data)), b.open()
	request.GetBody = func() (io.ReadCloser, error) { return b.open(), nil }
}

func (b *body) open() io.ReadCloser {
	switch {
	case len(b.data) == 0:
		return http.NoBody
	case !b.pooled:
		return io.NopCloser(bytes.NewReader(b.data))
	}
	b.references.Add(1)
	return &bodyReader{body: b}
}

type bodyReader struct {
	// mu is needed because HTTP/2 may close a body during a read.
	mu   sync.Mutex
	body *body
	read int
}

func (r *bodyReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.body == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	if r.read == len(r.body.data) {
		return 0, io.EOF
	}
	n := copy(p, r.body.data[r.read:])
	r.read += n
	return n, nil
}

func (r *bodyReader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.body.release()
	r.body = nil
	return nil
}

// buildBody joins the records' bodies and compresses the result. It returns nil
// if the request has no body.
func (s *Sink) buildBody(batch []*record.Rendered) *body {
	first := batch[0]
	t := parseTarget(first.Target)
	if s.options.Framing == NoBody || string(t.method) == tombstoneMethod || first.Reply != nil && len(first.Body) == 0 {
		return nil
	}
	size := len(t.csvHeader) + 2
	for _, r := range batch {
		size += len(r.Body) + 1
	}
	plain := newBody(size)
	plain.data = s.frame(plain.data, batch)
	if s.options.Compression == "" || len(plain.data) < max(1, s.options.CompressionThreshold) {
		return plain
	}
	defer plain.release()
	result := newBody(len(plain.data) / 4)
	result.data, result.compressed = compress(s.options.Compression, result.data, plain.data), true
	return result
}

func (s *Sink) frame(dst []byte, batch []*record.Rendered) []byte {
	switch s.options.Framing {
	case Bare:
		dst = append(dst, batch[0].Body...)
	case Array:
		separator := byte('[')
		for _, r := range batch {
			dst, separator = append(append(dst, separator), r.Body...), ','
		}
		dst = append(dst, ']')
	case Lines:
		if header := parseTarget(batch[0].Target).csvHeader; len(header) > 0 {
			dst = append(append(dst, header...), '\n')
		}
		for _, r := range batch {
			dst = append(append(dst, r.Body...), '\n')
		}
	case NoBody:
	}
	return dst
}

var (
	gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)) // It fails only if an option is invalid.
		return encoder
	})
)

func compress(encoding string, dst, plain []byte) []byte {
	if encoding == "zstd" {
		return zstdEncoder().EncodeAll(plain, dst)
	}
	buffer, writer := bytes.NewBuffer(dst), gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(writer)
	writer.Reset(buffer)
	_, _ = writer.Write(plain) // Writing to a bytes.Buffer cannot fail.
	_ = writer.Close()
	return buffer.Bytes()
}
