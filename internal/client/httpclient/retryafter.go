package httpclient

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const maxRetryAfterSeconds = 300

// RetryAfter returns the wait that a Retry-After header asks for, in seconds or as a date, up to 5
// minutes. It returns 0 if the header is absent or invalid, or if its date is in the past.
func RetryAfter(h http.Header, now time.Time) time.Duration {
	value := strings.TrimSpace(h.Get("Retry-After"))
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, maxRetryAfterSeconds)) * time.Second
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	return min(max(date.Sub(now), 0), maxRetryAfterSeconds*time.Second)
}
