package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// agePattern matches an age without its spaces. The groups are the days, and the rest.
var agePattern = regexp.MustCompile(`^-?(?:(\d{1,4})d)?([\d.].*?)?(?:ago)?$`)

// parseAge reads a text such as 90m, 2h or 1d12h.
func parseAge(text string) (age time.Duration, isAge bool) {
	match := agePattern.FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if match == nil {
		return 0, false
	}
	if match[2] != "" {
		var err error
		age, err = time.ParseDuration(match[2])
		if err != nil {
			return 0, false
		}
	}
	days, _ := strconv.Atoi(match[1]) // it is 0 if there are none
	age += time.Duration(days) * 24 * time.Hour
	return age, age > 0
}

func parseTime(text string) (time.Time, error) {
	text = strings.TrimSpace(text)
	if t, ok := jsontext.ParseTime([]byte(text)); ok {
		return t, nil
	}
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		err = errors.New("not a time with its zone, such as 2026-03-05T14:00:00Z, nor a date such as 2026-03-05")
	}
	return t, err
}

func parseTimeOrAge(text string) (time.Time, error) {
	if age, isAge := parseAge(text); isAge {
		return time.Now().Add(-age), nil
	}
	t, err := parseTime(text)
	if err != nil {
		err = errors.New(err.Error() + ", nor an age such as 90m, 2h or 3d")
	}
	return t, err
}

// settingTimeOrAge returns the function for a flag that sets a time.
func settingTimeOrAge(t *time.Time) func(string) error {
	return func(text string) (err error) {
		*t, err = parseTimeOrAge(text)
		return err
	}
}
