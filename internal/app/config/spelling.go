package config

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	// maxTypos is the most edits by which a name can differ from the setting that was meant.
	maxTypos = 3
	// maxMissingWords is the most words that a name can lack, as SINK_HTTP_URL lacks SERVICE.
	maxMissingWords = 2
)

func wordsOf(name string) []string { return strings.Split(name, "_") }

// nearest returns the known name that was probably meant, or "" if none is close.
func nearest(name string, known []string) (meant string) {
	fewest := maxTypos + 1
	for _, candidate := range known {
		if count := typos(name, candidate); count < fewest {
			meant, fewest = candidate, count
		}
	}
	if meant != "" {
		return meant
	}
	for missing := range maxMissingWords + 1 {
		matches := slices.DeleteFunc(slices.Clone(known), func(candidate string) bool { return !lacksWords(name, candidate, missing) })
		if len(matches) == 1 {
			return matches[0]
		}
		// Every HTTP sink has a service URL, and few have another.
		if i := slices.IndexFunc(matches, func(match string) bool { return strings.HasSuffix(match, "_SERVICE_URL") }); i >= 0 {
			return matches[i]
		}
		if len(matches) > 1 {
			break // a guess would mislead
		}
	}
	return ""
}

// typos returns the number of edits between two names, or more than maxTypos if they are not close.
func typos(name, known string) int {
	if max(len(name)-len(known), len(known)-len(name)) > maxTypos {
		return maxTypos + 1
	}
	// Most names share their first and last words with others, so only the words between are compared.
	a, b := wordsOf(name), wordsOf(known)
	for len(a) > 1 && len(b) > 1 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 1 && len(b) > 1 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	given, meant := strings.Join(a, "_"), strings.Join(b, "_")
	count := edits(given, meant)
	if count > max(1, max(len(given), len(meant))/3) {
		return maxTypos + 1
	}
	return count
}

// edits is the Levenshtein distance, except that a single swap of two neighbours counts as one edit.
func edits(a, b string) int {
	count := levenshtein.ComputeDistance(a, b)
	for i := 0; count == 2 && i+1 < len(a); i++ {
		if a[:i]+a[i+1:i+2]+a[i:i+1]+a[i+2:] == b {
			return 1
		}
	}
	return count
}

// lacksWords reports whether name has only words of known, in any order, and lacks just that many.
func lacksWords(name, known string, missing int) bool {
	given, all := wordsOf(name), wordsOf(known)
	if len(given) < 3 || len(given)+missing != len(all) || given[0] != all[0] {
		return false
	}
	return !slices.ContainsFunc(given, func(word string) bool { return !slices.Contains(all, word) })
}

// resembles reports whether a word is one of the words, or a misspelling of one. A word of up to
// three letters must be exact, because one edit would make another word of it.
func resembles(word string, words []string) bool {
	return slices.ContainsFunc(words, func(other string) bool { return word == other || len(other) > 3 && edits(word, other) == 1 })
}
