package httpsink

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/record"
	"github.com/firehose/firehose/template"
)

// constantParts is what every request has. Requests share it, and none changes it.
type constantParts struct {
	// url is nil if it varies.
	url *url.URL
	// withBody is bodiless with the content type.
	withBody, bodiless http.Header
	// reserved holds the names that a forwarded header must not take.
	reserved map[string]bool
}

func (s *Sink) constantParts(plan *template.Plan) (*constantParts, error) {
	address, headers := plan.Constant()
	c := &constantParts{bodiless: http.Header{}, reserved: map[string]bool{"Host": true, "Accept-Encoding": true, "Content-Type": !s.options.ForwardContentType}}
	if address != "" {
		var err error
		if c.url, err = url.Parse(address); err != nil {
			return nil, errors.New("the service URL does not parse")
		}
	}
	for _, h := range headers {
		c.bodiless.Add(h.Name, h.Value)
		c.reserved[http.CanonicalHeaderKey(h.Name)] = true
	}
	for name, values := range map[string][]string{"User-Agent": {"firehose"}, httpclient.Resendable: nil} {
		if !c.reserved[name] {
			c.bodiless[name] = values
		}
	}
	c.withBody = c.bodiless.Clone()
	if c.withBody["Content-Type"] == nil {
		c.withBody.Set("Content-Type", s.options.ContentType)
	}
	return c, nil
}

// request builds a batch's request. The body is to be released once it is answered.
func (s *Sink) request(ctx context.Context, batch []*record.Rendered) (*http.Request, *body, error) {
	constant, t := s.constant.Load(), parseTarget(batch[0].Target)
	request := (&http.Request{Method: s.options.Method, URL: constant.url, Header: constant.bodiless}).WithContext(ctx)
	if string(t.method) == tombstoneMethod {
		request.Method = http.MethodDelete
	} else if len(t.method) > 0 {
		request.Method = string(t.method)
	}
	if len(t.url) > 0 {
		var err error
		if request.URL, err = url.Parse(string(t.url)); err != nil {
			return nil, nil, errors.New("the record's fields do not make a URL")
		}
	}

	body := s.body(batch)
	if body != nil {
		request.Header = constant.withBody
		body.attachTo(request)
	}
	isProxied, isEncoded := batch[0].Reply != nil, body != nil && body.encoded
	if len(t.headers) > 0 || len(s.options.IdentityHeaders) > 0 || request.URL.User != nil || isEncoded || isProxied {
		request.Header = maps.Clone(request.Header)
		setHeaders(request.Header, t.headers)
		if len(s.options.IdentityHeaders) > 0 {
			id := identity(batch)
			for _, name := range s.options.IdentityHeaders {
				request.Header.Set(name, id)
			}
		}
		if user := request.URL.User; user != nil && request.Header["Authorization"] == nil {
			password, _ := user.Password()
			request.SetBasicAuth(user.Username(), password)
		}
		if isEncoded {
			request.Header.Set("Content-Encoding", s.options.Compression)
		}
		if isProxied && request.Header[httpclient.Resendable] == nil {
			delete(request.Header, httpclient.Resendable) // a caller's request is sent at most once
		}
	}
	request.Host = request.Header.Get("Host")
	return request, body, nil
}

// setHeaders replaces the headers that the lines name.
func setHeaders(header http.Header, lines []byte) {
	if len(lines) == 0 {
		return
	}
	own := http.Header{}
	for line := range bytes.Lines(lines) {
		name, value, _ := strings.Cut(string(line[:len(line)-1]), ":")
		own.Add(name, value)
	}
	maps.Copy(header, own)
}

// identity names a set of records, in the shape of a UUID since some APIs ask for one.
func identity(batch []*record.Rendered) string {
	hash := sha256.New()
	var place []byte
	for _, r := range batch {
		place = append(place[:0], r.Topic...)
		for _, n := range [...]int64{int64(r.Partition), r.Offset, int64(len(r.Value))} {
			place = binary.BigEndian.AppendUint64(place, uint64(n))
		}
		hash.Write(place)
		hash.Write(r.Value)
	}
	sum := hash.Sum(nil)
	sum[6], sum[8] = sum[6]&0x0f|0x80, sum[8]&0x3f|0x80 // version 8, RFC 9562
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}
