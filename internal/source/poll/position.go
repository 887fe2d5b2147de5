package poll

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"

	"github.com/firehose/firehose/internal/source/format"
)

// position names the next request. Everything before it is settled. This is a stored format, which docs/reference/stored-formats.md describes.
type position struct {
	Cursor cursor `json:"cursor,omitempty"`
	// Link is the path and the query to use in place of the configured ones.
	Link string `json:"link,omitempty"`

	// The rest describes the last settled response to this same request, if there was one.
	ETag         string `json:"etag,omitempty"`
	LastModified string `json:"last_modified,omitempty"`
	// Settled is its number of records, and Digest is their hash.
	Settled int    `json:"settled_records,omitempty"`
	Digest  string `json:"settled_sha256,omitempty"`
	// IsScroll reports whether that response has named this request as the next one, and had only new records.
	IsScroll bool `json:"scroll,omitempty"`
}

// request is the same for two positions if they ask for the same page.
func (p position) request() string { return textOf(p.Cursor) + "\x00" + p.Link }

// settled returns the position that asks for the same page again, without validators and without repeating its records.
func (p position) settled(answer page) position {
	return position{Cursor: p.Cursor, Link: p.Link, Settled: len(answer.rows), Digest: digestOf(answer.rows)}
}

func (s *Source) firstPosition() position {
	return position{Cursor: initialCursor(s.Paging.InitialCursor)}
}

// validate refuses a stored link that nothing would ever replace.
func (s *Source) validate(stored position) error {
	if stored.Link != "" && !s.Paging.turnsPages() {
		return errors.New("has a link to a later page, but the poll no longer turns pages")
	}
	return nil
}

func digestOf(rows []format.Row) string {
	hash := sha256.New()
	for _, row := range rows {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(row.Value), row.Value) // a hash never fails
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// unsettled leaves out the records that an earlier response to the same request began with too. The
// last page is asked for at every interval, and would otherwise be delivered every time.
func (s *Source) unsettled(body []byte, rows []format.Row) []format.Row {
	p := s.position
	beginsWithSettled := func(rows []format.Row) bool { return p.Settled <= len(rows) && digestOf(rows[:p.Settled]) == p.Digest }
	// A release that wrote Avro and Parquet rows in their earlier form may have stored the digest.
	if p.Settled > 0 && p.Settled <= len(rows) && (beginsWithSettled(rows) || beginsWithSettled(s.intake.Decoder.EarlierRows(body))) {
		return rows[p.Settled:]
	}
	return rows
}

// after returns the position that follows a settled page. isLast reports whether no further page is known.
// With an error, the page's link cannot be followed, and the position stays at that page.
// isAllNew reports whether the page has records, and the last answer to the same request has settled none of them.
func (s *Source) after(r response, p page, isAllNew bool) (next position, isLast bool, err error) {
	now := s.position
	next = position{Cursor: now.Cursor, Link: now.Link}
	if p.cursor != nil {
		next.Cursor = p.cursor
	}
	if p.link != "" {
		next.Link, err = s.storedLink(r.request, p.link)
		if err != nil {
			// The validators are left out, because a 304 would hide the link and the problem.
			return now.settled(p), true, err
		}
	} else if s.Paging.Cursor != nil {
		next.Link = "" // the links have ended, so the cursor leads on
	}
	isLast = next.request() == now.request()
	// A scroll names the same request after each page, and answers it with other records each time. Only the
	// next answer can tell it from a last page that names itself. The validators are left out, because a 304 would end it.
	if isLast && (p.cursor != nil || p.link != "") && isAllNew {
		next = now.settled(p)
		next.IsScroll = true
		return next, false, nil
	}
	if isLast && s.Paging.Restarts {
		next = s.firstPosition()
	}
	switch {
	case next.request() != now.request():
		return next, isLast, nil
	case r.status == http.StatusNotModified:
		now.IsScroll = false
		return now, true, nil
	}
	next.ETag, next.LastModified = r.header.Get("ETag"), r.header.Get("Last-Modified")
	if len(p.rows) == 0 {
		next.Settled, next.Digest = now.Settled, now.Digest
	} else if s.Paging.turnsPages() {
		next.Settled, next.Digest = len(p.rows), digestOf(p.rows)
	}
	return next, true, nil
}
