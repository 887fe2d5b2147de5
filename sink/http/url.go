package httpsink

import (
	"net/url"
	"strings"
)

// urlParser is like url.Parse, but does not parse the same scheme and host for each record again.
type urlParser struct {
	// origin is the text before the path of the last URL, if that has only a scheme and a host there.
	origin string
	last   url.URL
}

// parse returns a URL that is valid until the next call.
func (p *urlParser) parse(text string) (*url.URL, error) {
	if rest, isSame := strings.CutPrefix(text, p.origin); isSame && p.origin != "" && strings.HasPrefix(rest, "/") {
		if path, query, hasQuery := strings.Cut(rest, "?"); hasOnly(path, "/") && hasOnly(query, "=&%+") && hasQuery == (query != "") {
			p.last = url.URL{Scheme: p.last.Scheme, Host: p.last.Host, Path: path, RawQuery: query}
			return &p.last, nil
		}
	}
	parsed, err := url.Parse(text)
	if err != nil {
		return nil, err
	}
	p.origin, p.last = "", *parsed
	if origin := parsed.Scheme + "://" + parsed.Host; parsed.User == nil && strings.HasPrefix(text, origin+"/") {
		p.origin = text[:len(origin)]
	}
	return &p.last, nil
}

// hasOnly reports whether each byte of text is either in others, or is one that a URL never escapes.
func hasOnly(text, others string) bool {
	for _, c := range []byte(text) {
		isUnreserved := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' || c == '.' || c == '~'
		if !isUnreserved && strings.IndexByte(others, c) < 0 {
			return false
		}
	}
	return true
}
