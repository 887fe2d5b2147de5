package poll

import (
	"context"
	"strconv"

	"github.com/firehose/firehose/record"
)

// isPastLastPage reports whether a 404 for the present position ends a list of numbered pages. That is so only for
// a number that has been counted to, and never read. The API itself gives a link or a token, so there a 404 is a failure.
func (s *Source) isPastLastPage(ctx context.Context) bool {
	at, earlier := s.position, s.firstPosition()
	if _, err := strconv.ParseUint(string(at.Cursor), 10, 64); err != nil || at.Link != "" || at.Settled > 0 || at.request() == earlier.request() {
		return false
	}
	// Some APIs answer 404 for every page once access is lost, so an earlier page must still be there.
	if s.previous != nil {
		if !s.ExitAtEnd {
			return true // the next poll asks for one
		}
		earlier = *s.previous
	}
	_, failure := s.fetch(ctx, earlier)
	return failure == nil
}

// endBeforeMissingPage ends a poll that has counted past the last page. The next poll asks for the last page again, because it may grow.
func (s *Source) endBeforeMissingPage(ctx context.Context, r response) (pause, error) {
	s.warnOnce("a numbered page was not found, so the page before it counts as the last one")
	s.Health.Recovered(record.Source, 0)
	if s.Paging.Restarts {
		s.position = s.firstPosition()
	} else if s.previous != nil {
		s.position = *s.previous
	}
	s.previous, s.pacer = nil, pacer{}
	return pause{endsPoll: true, retryAfter: r.retryAfter}, s.keeper.Save(ctx, s.position)
}
