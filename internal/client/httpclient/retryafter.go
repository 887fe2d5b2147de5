package httpclient

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	maxRetryAfterSeconds = 300
	// maxResetWait is GitHub's window. It limits the harm of a header that is wrong, or in another unit.
	maxResetWait = time.Hour
	// resetMargin is added because a server may round the time of the reset down.
	resetMargin = time.Second
	// secondaryLimitWait is what GitHub asks for after a secondary rate limit, if no header gives a time.
	secondaryLimitWait = time.Minute
	// A reset is a number of seconds to wait, a Unix time in seconds, or one in milliseconds. Its size tells which.
	minUnixSeconds, minUnixMillis = 1e9, 1e12
)

// RetryAfter returns how long a response asks for no further request, or 0. text is the start of its body.
//
// Retry-After comes before a quota's reset, because some APIs give as the reset the time at which the whole quota is back.
func RetryAfter(status int, header http.Header, text string) time.Duration {
	if wait := retryAfterHeader(header); wait > 0 {
		return wait
	}
	if wait := untilReset(header); wait > 0 {
		return wait
	}
	if status/100 == 4 && strings.Contains(text, "secondary rate limit") {
		return secondaryLimitWait
	}
	return 0
}

// IsRateLimited reports whether a response with that result of RetryAfter refuses a request for its rate. GitHub does that with 403.
func IsRateLimited(status int, retryAfter time.Duration) bool {
	return status == http.StatusTooManyRequests || status == http.StatusForbidden && retryAfter > 0
}

// retryAfterHeader reads seconds or a date. It returns 0 if the header is absent or invalid, or if its date is in the past.
func retryAfterHeader(header http.Header) time.Duration {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, maxRetryAfterSeconds)) * time.Second
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	return min(max(date.Sub(serverTime(header)), 0), maxRetryAfterSeconds*time.Second)
}

// serverTime returns the time of a response on the server's clock, which may differ from ours.
func serverTime(header http.Header) time.Time {
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return now
	}
	return time.Now()
}

// untilReset returns the time until a quota that is used up is renewed, or 0.
func untilReset(header http.Header) time.Duration {
	for _, prefix := range []string{"X-Ratelimit-", "X-Rate-Limit-", "Ratelimit-"} {
		if remaining, err := strconv.ParseFloat(header.Get(prefix+"Remaining"), 64); err != nil || remaining > 0 {
			continue
		}
		if seconds := secondsUntil(header.Get(prefix+"Reset"), serverTime(header)); seconds >= 0 {
			return time.Duration(min(seconds, maxResetWait.Seconds())*float64(time.Second)) + resetMargin
		}
	}
	return 0
}

// secondsUntil returns a negative number if the reset is in the past or cannot be read.
func secondsUntil(reset string, now time.Time) float64 {
	if at, err := time.Parse(time.RFC3339, reset); err == nil {
		return at.Sub(now).Seconds()
	}
	switch number, err := strconv.ParseFloat(reset, 64); {
	case err != nil:
		return -1
	case number >= minUnixMillis:
		return number/1000 - float64(now.Unix())
	case number >= minUnixSeconds:
		return number - float64(now.Unix())
	default:
		return number
	}
}
