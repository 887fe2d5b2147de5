package kafkaclient

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/firehose/firehose/auth"
)

const fileSuffix = "_FILE"

// reader decodes properties and collects their problems. It returns the default for a bad value, so
// that one mistake does not cause further errors.
type reader struct {
	prefix   string
	values   map[string]string
	problems []error
	warnings []string
}

// withSameValues returns a reader of the same values, with no problems or warnings.
func (r *reader) withSameValues() *reader {
	return &reader{prefix: r.prefix, values: r.values}
}

func (r *reader) isSet(p Property) bool {
	return strings.TrimSpace(r.values[p.Name]) != "" || (p.Secret && r.values[p.Name+fileSuffix] != "")
}

// describe names a property's variable, with its value where that can be shown.
func (r *reader) describe(p Property) string {
	value, path := r.values[p.Name], r.values[p.Name+fileSuffix]
	switch {
	case p.Secret && value == "" && path != "":
		return r.prefix + p.Name + fileSuffix
	case p.Secret, value == "", strings.Contains(value, pemBegin):
		return r.prefix + p.Name
	}
	return fmt.Sprintf("%s%s=%q", r.prefix, p.Name, value)
}

func (r *reader) refuse(p Property, format string, args ...any) {
	r.problems = append(r.problems, fmt.Errorf("%s: %w", r.describe(p), fmt.Errorf(format, args...)))
}

func (r *reader) warn(p Property, format string, args ...any) {
	r.warnings = append(r.warnings, r.describe(p)+": "+fmt.Sprintf(format, args...))
}

func (r *reader) text(p Property) string {
	if value := strings.TrimSpace(r.values[p.Name]); value != "" {
		return value
	}
	return p.Default
}

func (r *reader) list(p Property) []string {
	return strings.Fields(strings.ReplaceAll(r.text(p), ",", " "))
}

func (r *reader) number(p Property, least, most int64) int64 {
	number, err := strconv.ParseInt(r.text(p), 10, 64)
	if err != nil || number < least || number > most {
		r.refuse(p, "must be a whole number from %d to %d", least, most)
		number, _ = strconv.ParseInt(p.Default, 10, 64)
	}
	return number
}

func (r *reader) size(p Property, least int64) int32 {
	return int32(r.number(p, least, math.MaxInt32))
}

func (r *reader) millis(p Property, least int64) time.Duration {
	return time.Duration(r.number(p, least, math.MaxInt32)) * time.Millisecond
}

func (r *reader) flag(p Property) bool {
	return choose(r, p, []choice[bool]{{"true", true}, {"false", false}})
}

// secret returns p's value. If p's _FILE variable is set, the secret is read from that file, and again
// when the file changes.
func (r *reader) secret(p Property) auth.Secret {
	value, path := r.text(p), strings.TrimSpace(r.values[p.Name+fileSuffix])
	if path == "" {
		return auth.NewSecret(value)
	}
	if value != "" {
		r.refuse(p, "set either this or %s", r.prefix+p.Name+fileSuffix)
		return auth.NewSecret(value)
	}
	secret, err := auth.SecretFile(path)
	if err != nil {
		r.refuse(p, "%w", err)
	}
	return secret
}

// choice is a word that a property accepts, and the value that it means.
type choice[T any] struct {
	word  string
	value T
}

func choose[T any](r *reader, p Property, choices []choice[T]) T {
	value, found := lookUp(choices, r.text(p))
	if !found {
		r.refuse(p, "must be one of %s", words(choices))
		value, _ = lookUp(choices, p.Default)
	}
	return value
}

func lookUp[T any](choices []choice[T], word string) (value T, found bool) {
	for _, c := range choices {
		if strings.EqualFold(c.word, word) {
			return c.value, true
		}
	}
	return value, false
}

func words[T any](choices []choice[T]) string {
	all := make([]string, len(choices))
	for i, c := range choices {
		all[i] = c.word
	}
	return strings.Join(all, ", ")
}

// trimPackage removes a Java package from the front of a class name, whatever its case.
func trimPackage(class, javaPackage string) string {
	return strings.TrimPrefix(strings.ToLower(class), javaPackage+".")
}
