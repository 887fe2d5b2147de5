package jsontext

import (
	"strings"
	"time"
)

// ParseTime reads RFC 3339, also as databases print it: with a space for
// the T, or a shorter offset.
func ParseTime(text []byte) (time.Time, bool) {
	spelt := strings.Replace(strings.ToUpper(string(text)), " ", "T", 1)
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if moment, err := time.Parse(layout, spelt); err == nil {
			return moment, true
		}
	}
	return time.Time{}, false
}
