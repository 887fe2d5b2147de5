package httpclient

import (
	"net/http"
	"testing"
	"time"
)

func TestAQuotaThatIsUsedUpIsAwaitedOnTheServersClock(t *testing.T) {
	const date = "Tue, 14 Nov 2023 22:13:20 GMT" // 1700000000
	for _, c := range []struct {
		prefix, remaining, reset, retryAfter, body string
		want                                       time.Duration
	}{
		{prefix: "x-ratelimit-", remaining: "0", reset: "1700002400", want: 2401 * time.Second},
		{prefix: "X-Rate-Limit-", remaining: "0", reset: "1700000030000", want: 31 * time.Second},
		{prefix: "RateLimit-", remaining: "0", reset: "30", want: 31 * time.Second},
		{prefix: "X-RateLimit-", remaining: "0.0", reset: "0.5", want: 1500 * time.Millisecond},
		{prefix: "X-RateLimit-", remaining: "0", reset: "2023-11-14T22:14:20Z", want: 61 * time.Second},
		{prefix: "X-RateLimit-", remaining: "0", reset: "1e300", want: time.Hour + time.Second},
		{prefix: "X-RateLimit-", remaining: "0", reset: "1699999000"},
		{prefix: "X-RateLimit-", remaining: "0", reset: "NaN"},
		{prefix: "X-RateLimit-", remaining: "0", reset: "soon"},
		{prefix: "X-RateLimit-", remaining: "0", reset: "1700002400", retryAfter: "2", want: 2 * time.Second},
		{retryAfter: "Tue, 14 Nov 2023 22:13:27 GMT", want: 7 * time.Second},
		{retryAfter: "99999999999", want: 5 * time.Minute},
		{prefix: "X-RateLimit-", remaining: "1", reset: "1700002400"},
		{prefix: "X-RateLimit-", remaining: "1", reset: "1700002400", body: `{"message":"You have exceeded a secondary rate limit."}`, want: time.Minute},
	} {
		header := http.Header{"Date": {date}, "Retry-After": {c.retryAfter}}
		header.Set(c.prefix+"Remaining", c.remaining)
		header.Set(c.prefix+"Reset", c.reset)
		got := RetryAfter(http.StatusForbidden, header, c.body)
		if isLimited := IsRateLimited(http.StatusForbidden, got); got != c.want || isLimited != (c.want > 0) {
			t.Errorf("%+v: the wait is %v, and the response counts as a rate limit: %t", c, got, isLimited)
		}
	}
}
