package poll

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

// A scroll answers the same request with the next page each time. If an answer is lost, a retry therefore gets the page
// after it, and only a new scroll has the missing one. No setting says that an API is a scroll: its answers show it.

// maxNewScrolls is how often a run to the end starts again before it fails.
const maxNewScrolls = 3

// scroll is what the source knows about pages that may be missing.
type scroll struct {
	// mayHaveLostAnswer reports whether the API may have given an answer to the present request that was not delivered.
	mayHaveLostAnswer bool
	// firstPage is the settled first page, from when it has led to the present request until that has been answered.
	firstPage *position
	// restarts counts the new scrolls since the last page was last reached.
	restarts int
}

// countingUnanswered counts the requests that were sent and got no answer. net/http repeats such a GET without reporting it.
func countingUnanswered(ctx context.Context, count *atomic.Int32) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders:         func() { count.Add(1) },
		GotFirstResponseByte: func() { count.Add(-1) },
	})
}

// noteAnswer is told of each response. After a 4xx the API has not turned a page. A 5xx may come from a proxy that has lost one.
func (s *scroll) noteAnswer(r response, hasFailed bool) {
	s.mayHaveLostAnswer = s.mayHaveLostAnswer || r.followsLostAnswer || hasFailed && r.status/100 != 4
}

// noteMove is told that the page at from is settled.
func (s *Source) noteMove(from, to position, p page, isLast bool) {
	s.scroll.mayHaveLostAnswer, s.scroll.firstPage = s.scroll.mayHaveLostAnswer && to.IsScroll, nil
	if isLast {
		s.scroll.restarts = 0
	} else if from.request() == s.firstPosition().request() && to.request() != from.request() {
		s.scroll.firstPage = new(from.settled(p))
	}
}

// mayHaveGap reports whether a page may be missing before the one that has been read. to is the position after it, and isRepeat
// reports whether it begins with the records that the same request has settled before, as no page of a scroll does.
func (s *Source) mayHaveGap(to position, isRepeat bool) bool {
	// The second request cannot yet show whether it is a scroll's. But it costs little to go back from there.
	mayBeScroll := s.scroll.firstPage != nil && to.request() == s.position.request()
	return s.scroll.mayHaveLostAnswer && (mayBeScroll || s.position.IsScroll && !isRepeat)
}

// hasScrollExpired reports whether the API has forgotten a scroll before its end.
func (s *Source) hasScrollExpired(r response) bool {
	return s.position.IsScroll && (r.status == http.StatusNotFound || r.status == http.StatusGone)
}

// startNewScroll goes back to the first page. That is stored even if the run fails, so that the next run does not go on after the gap.
func (s *Source) startNewScroll(ctx context.Context, r response) (pause, error) {
	const cause = "a page may be missing, because the API cannot repeat one, and an answer was lost or the scroll has expired"
	first, restarts := s.firstPosition(), s.scroll.restarts+1
	opensScroll := first.request() != s.position.request()
	if s.scroll.firstPage != nil {
		first = *s.scroll.firstPage
	}
	s.position, s.previous, s.pacer, s.scroll = first, nil, pacer{}, scroll{restarts: restarts}
	switch err := s.keeper.Save(ctx, first); {
	case err != nil:
		return pause{}, err
	case s.ExitAtEnd && !opensScroll:
		return pause{}, fmt.Errorf("stopped polling %s: %s; open a new scroll, and run the worker with its cursor", s.address(), cause)
	case s.ExitAtEnd && restarts > maxNewScrolls:
		return pause{}, fmt.Errorf("stopped polling %s after %d tries: %s; remove the cause of the failures, and run the worker again", s.address(), restarts, cause)
	}
	s.Log.Warn(cause+"; the poll starts again from its first page", "url", s.address())
	// A poll without an end never gives up, so it waits for the interval once it has tried as often.
	return pause{endsPoll: restarts > maxNewScrolls, hasMore: true, retryAfter: r.retryAfter}, nil
}
