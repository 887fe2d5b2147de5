package httpsink

import (
	"bytes"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/firehose/firehose/internal/client/httpclient"
	"github.com/firehose/firehose/record"
	"github.com/firehose/firehose/template"
)

// constantParts holds the parts that are the same in every request. Concurrent
// requests share it, so it must not change.
type constantParts struct {
	// url is nil if the URL depends on the record.
	url *url.URL
	// headers holds the headers for requests without a body.
	headers http.Header
	// headersWithBody holds the headers for requests with a body: the common ones
	// plus Content-Type.
	headersWithBody http.Header
	// reserved holds the names of headers that are never forwarded from a record.
	reserved map[string]bool
}

func (s *Sink) constantParts(plan *template.Plan) (*constantParts, error) {
	address, headers := plan.Constant()
	c := &constantParts{headers: http.Header{}, reserved: map[string]bool{"Host": true, "Accept-Encoding": true, "Content-Type": !s.options.ForwardContentType}}
	if address != "" {
		var err error
		c.url, err = url.Parse(address)
		if err != nil {
			return nil, errors.New("the service URL does not parse")
		}
	}
	for _, h := range headers {
		c.headers.Add(h.Name, h.Value)
		c.reserved[http.CanonicalHeaderKey(h.Name)] = true
	}
	for name, values := range map[string][]string{"User-Agent": {"firehose"}, httpclient.Resendable: nil} {
		if !c.reserved[name] {
			c.headers[name] = values
		}
	}
	c.headersWithBody = c.headers.Clone()
	if c.headersWithBody["Content-Type"] == nil {
		c.headersWithBody.Set("Content-Type", s.options.ContentType)
	}
	return c, nil
}

// buildRequest builds the request for a batch in the attempt's memory.
func (s *Sink) buildRequest(a *attempt, constant *constantParts, endpoint *Endpoint, batch []*record.Rendered) (request *http.Request, err error) {
	t := parseTarget(batch[0].Target)
	request = &a.request
	*request = *(&http.Request{Method: s.options.Method, URL: constant.url, Header: constant.headers}).WithContext(&a.ctx)
	if string(t.method) == bodilessDelete {
		request.Method = http.MethodDelete
	} else if len(t.method) > 0 {
		request.Method = string(t.method)
	}
	if len(t.url) > 0 {
		request.URL, err = a.urls.parse(string(t.url))
		if err != nil {
			return nil, errors.New("the record's fields do not make a URL")
		}
	}
	if request.URL == nil {
		return nil, errNoURL
	}
	if endpoint.URL != nil {
		request.URL = joinURLs(endpoint.URL, request.URL)
	}
	if request.URL.RawQuery != "" && s.isBulk.Load() {
		request.URL = withoutResponseFilter(request.URL)
	}

	isProxied, isCompressed := batch[0].Reply != nil, false
	if s.options.Framing != NoBody && string(t.method) != bodilessDelete && (!isProxied || len(batch[0].Body) > 0) {
		request.Header = constant.headersWithBody
		isCompressed = a.body.fill(s.contentOf(batch), s.options.Compression, s.options.CompressionThreshold)
		a.body.attachTo(request)
	}
	hasIdentity := len(s.options.IdentityHeaders)+len(endpoint.IdentityHeaders) > 0
	if len(t.headers) > 0 || len(endpoint.Header) > 0 || hasIdentity || request.URL.User != nil || isCompressed || isProxied {
		request.Header = maps.Clone(request.Header)
		setHeaders(request.Header, t.headers)
		maps.Copy(request.Header, endpoint.Header)
		if hasIdentity {
			id := requestID(request, batch)
			for _, name := range slices.Concat(s.options.IdentityHeaders, endpoint.IdentityHeaders) {
				request.Header.Set(name, id)
			}
		}
		if user := request.URL.User; user != nil && request.Header["Authorization"] == nil {
			password, _ := user.Password()
			request.SetBasicAuth(user.Username(), password)
		}
		if isCompressed {
			request.Header.Set("Content-Encoding", s.options.Compression)
		}
		if isProxied && request.Header[httpclient.Resendable] == nil {
			// A proxied request is sent at most once, so the transport must not repeat it.
			delete(request.Header, httpclient.Resendable)
		}
	}
	request.Host = request.Header.Get("Host")
	return request, nil
}

// joinURLs returns base, followed by the path and the query of more.
func joinURLs(base, more *url.URL) *url.URL {
	if more.Path == "" && more.RawQuery == "" {
		return base
	}
	joined := *base
	if more.Path != "" {
		joined.Path = strings.TrimSuffix(base.Path, "/") + more.Path
		joined.RawPath = strings.TrimSuffix(base.EscapedPath(), "/") + more.EscapedPath()
	}
	joined.RawQuery = strings.Trim(base.RawQuery+"&"+more.RawQuery, "&")
	return &joined
}

// setHeaders sets the headers that are given as "Name:value\n" lines. They
// replace any existing headers with the same names.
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
