package httpclient

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// ErrUnsupportedEncoding marks a Content-Encoding that cannot be decoded.
var ErrUnsupportedEncoding = errors.New("unsupported content encoding")

const (
	// maxZstdWindow is the most that HTTP allows (RFC 9659). The decoder
	// allocates whatever window a frame asks for.
	maxZstdWindow   = 8 << 20
	maxScratchBytes = 64 << 10
)

// ReadBody reads and decompresses a response's body. It reads at most limit bytes from the connection,
// and returns at most limit bytes. After an error, body has what was decoded before it.
func ReadBody(resp *http.Response, limit int64) (body []byte, truncated bool, err error) {
	encoding := resp.Header.Get("Content-Encoding")
	raw, rawTruncated, err := readUpTo(resp.Body, limit)
	if len(raw) == 0 || encoding == "" {
		return raw, rawTruncated, err
	}
	if err != nil {
		return nil, false, err
	}
	decoder, err := Decompress(bytes.NewReader(raw), encoding)
	if err == nil {
		defer decoder.Close()
		body, truncated, err = readUpTo(decoder, limit)
	}
	if rawTruncated && !errors.Is(err, ErrUnsupportedEncoding) {
		// Ignore the decoder's error, which may only mean that the limit cut its input short.
		return body, true, nil
	}
	return body, truncated, err
}

type scratch struct {
	limited io.LimitedReader
	buffer  bytes.Buffer
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func readUpTo(r io.Reader, limit int64) (data []byte, truncated bool, err error) {
	if r == http.NoBody {
		return nil, false, nil
	}
	limit = min(max(limit, 0), math.MaxInt64-1)
	s := scratches.Get().(*scratch)
	s.limited = io.LimitedReader{R: r, N: limit + 1}
	n, err := s.buffer.ReadFrom(&s.limited)
	data = s.buffer.Bytes()[:min(n, limit)]
	if s.buffer.Cap() <= maxScratchBytes {
		data = append([]byte(nil), data...)
		s.limited.R = nil
		s.buffer.Reset()
		scratches.Put(s)
	}
	return data, n > limit, err
}

// Decompress decodes r by a Content-Encoding: gzip, deflate, lz4, zstd, or
// none. The decoder's own memory is bounded; the caller limits how much it
// reads. Closing the result does not close r.
func Decompress(r io.Reader, encoding string) (io.ReadCloser, error) {
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "", "identity":
		return io.NopCloser(r), nil
	case "gzip", "x-gzip":
		decoder, err := gzip.NewReader(r)
		if err != nil {
			return nil, err
		}
		return decoder, nil
	case "deflate":
		return inflate(r)
	case "lz4":
		return io.NopCloser(lz4.NewReader(r)), nil
	case "zstd":
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, fmt.Errorf("%w %.40q: use gzip, deflate, lz4 or zstd", ErrUnsupportedEncoding, encoding)
}

// inflate reads zlib, which is what HTTP means by deflate. It also reads raw deflate data, which some
// servers send under that name.
func inflate(r io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReader(r)
	header, err := buffered.Peek(2)
	if err != nil {
		return nil, err
	}
	const deflateMethod, checksumDivisor = 8, 31
	if header[0]&0x0f == deflateMethod && (int(header[0])<<8|int(header[1]))%checksumDivisor == 0 {
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}
