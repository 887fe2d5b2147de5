package jsontext

import (
	"strings"
	"time"
)

// ParseTime parses an RFC 3339 time. It also accepts the forms that databases print:
// a space in place of the T, and an offset such as +0100 or +01.
func ParseTime(text []byte) (time.Time, bool) {
	normalized := strings.Replace(strings.ToUpper(string(text)), " ", "T", 1)
	for _, layout := range [...]string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"} {
		if moment, err := time.Parse(layout, normalized); err == nil {
			return moment, true
		}
	}
	return time.Time{}, false
}
