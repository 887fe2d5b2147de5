package httpsink

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/firehose/firehose/record"
)

// maxCopiedSize is the size of the largest body that is copied into one slice. net/http writes a
// bytes.Reader together with the headers, which saves a system call. A larger body is read from
// its records, because a copy would double the memory of the requests in flight.
const maxCopiedSize = 16 << 10

// frame is the text that joins the bodies of a batch's records.
type frame struct{ opening, separator, closing []byte }

var (
	arrayFrame = frame{opening: []byte("["), separator: []byte(","), closing: []byte("]")}
	linesFrame = frame{separator: []byte("\n"), closing: []byte("\n")}
)

// content is a request's body before compression.
type content struct {
	frame
	batch []*record.Rendered
}

func (s *Sink) contentOf(batch []*record.Rendered) content {
	c := content{batch: batch}
	switch s.options.Framing {
	case Array:
		c.frame = *cmp.Or(s.wrappedArray.Load(), &arrayFrame)
	case Lines:
		c.frame = linesFrame
		if header := parseTarget(batch[0].Target).csvHeader; len(header) > 0 {
			c.opening = append(bytes.Clone(header), '\n')
		}
	case NoBody:
		c.batch = nil
	case Bare:
	}
	return c
}

func (c *content) parts() int { return 2*len(c.batch) + 1 }

// part returns the frame's text at the even indexes, and the records' bodies at the odd ones.
func (c *content) part(i int) []byte {
	switch {
	case i%2 == 1:
		return c.batch[i/2].Body
	case i == 0:
		return c.opening
	case i == c.parts()-1:
		return c.closing
	}
	return c.separator
}

func (c *content) size() (size int) {
	for i := range c.parts() {
		size += len(c.part(i))
	}
	return size
}

func (c *content) appendTo(dst []byte) []byte {
	for i := range c.parts() {
		dst = append(dst, c.part(i)...)
	}
	return dst
}

// body is the body of a request. It is either data or, if that is empty, content that is read from the records.
type body struct {
	size int
	data []byte

	// mu guards content. The transport may still read after Send has returned, when
	// the records belong to Send's caller again. So release removes the content.
	mu      sync.Mutex
	content content

	// These save a body that is reused its allocations. opened reads from reader, and getBody calls open.
	reader  bytes.Reader
	opened  io.ReadCloser
	getBody func() (io.ReadCloser, error)
}

// fill compresses the content if there is an encoding, and the content has at least threshold bytes.
func (b *body) fill(plain content, encoding string, threshold int) (isCompressed bool) {
	b.size, b.data = plain.size(), b.data[:0]
	isCompressed = encoding != "" && b.size >= max(1, threshold)
	switch {
	case isCompressed:
		b.data = appendCompressed(b.data, encoding, &plain)
		b.size = len(b.data)
	case b.size <= maxCopiedSize:
		b.data = plain.appendTo(slices.Grow(b.data, b.size))
	default:
		b.content = plain
	}
	return isCompressed
}

func (b *body) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.content.batch = nil
}

func (b *body) attachTo(request *http.Request) {
	if b.opened == nil {
		b.opened, b.getBody = io.NopCloser(&b.reader), func() (io.ReadCloser, error) { return b.open(), nil }
	}
	b.reader.Reset(b.data)
	request.ContentLength, request.Body, request.GetBody = int64(b.size), b.opened, b.getBody
	if len(b.data) == 0 {
		request.Body = b.open()
	}
}

func (b *body) open() io.ReadCloser {
	switch {
	case b.size == 0:
		return http.NoBody
	case len(b.data) > 0:
		return io.NopCloser(bytes.NewReader(b.data))
	}
	return &contentReader{body: b}
}

type contentReader struct {
	body *body
	// The next read starts at this offset in this part.
	part, offset int
}

func (r *contentReader) Read(p []byte) (n int, err error) {
	r.body.mu.Lock()
	defer r.body.mu.Unlock()
	c := &r.body.content
	if c.batch == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	for ; r.part < c.parts(); r.part, r.offset = r.part+1, 0 {
		rest := c.part(r.part)[r.offset:]
		copied := copy(p[n:], rest)
		n += copied
		if copied < len(rest) {
			r.offset += copied
			return n, nil
		}
	}
	return n, io.EOF
}

func (*contentReader) Close() error { return nil }

// compressor holds the memory that one compression needs, for reuse.
type compressor struct {
	plain  []byte
	packed bytes.Buffer
	gzip   *gzip.Writer
}

var (
	compressors = sync.Pool{New: func() any { return &compressor{gzip: gzip.NewWriter(nil)} }}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithWindowSize(1<<20)) // It fails only if an option is invalid.
		return encoder
	})
)

func appendCompressed(dst []byte, encoding string, plain *content) []byte {
	c := compressors.Get().(*compressor)
	defer compressors.Put(c)
	c.plain = plain.appendTo(c.plain[:0])
	// Writing to a bytes.Buffer cannot fail.
	c.packed.Reset()
	if encoding == "zstd" {
		c.packed.Write(zstdEncoder().EncodeAll(c.plain, c.packed.AvailableBuffer()))
	} else {
		c.gzip.Reset(&c.packed)
		_, _ = c.gzip.Write(c.plain)
		_ = c.gzip.Close()
	}
	return append(dst, c.packed.Bytes()...)
}
