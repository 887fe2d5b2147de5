package jq

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/itchyny/gojq"
)

const (
	// notePattern is the function that is told of each regular expression that a program has computed.
	notePattern = "_note_pattern"
	// maxPatternBytes limits those that are kept. Each counts for bytesPerPattern besides its text.
	maxPatternBytes = 128 << 10
	bytesPerPattern = 256
)

// code is a compiled query. gojq keeps every regular expression for as long as its Code lives. If a program
// makes them from records, that has no end, so the query is compiled again once there are many.
type code struct {
	query   *gojq.Query
	options []gojq.CompilerOption
	current atomic.Pointer[gojq.Code]

	mu           sync.Mutex
	patterns     map[string]bool
	patternBytes int
}

func compile(query *gojq.Query, variables []string, more ...gojq.CompilerOption) (*code, error) {
	addGuards(query)
	c := &code{query: query, patterns: map[string]bool{}}
	c.options = slices.Concat(addedFunctions, guardFunctions, more, []gojq.CompilerOption{gojq.WithVariables(variables), inputCheck(notePattern, c.notePattern)})
	compiled, err := gojq.Compile(query, c.options...)
	c.current.Store(compiled)
	return c, err
}

func (c *code) notePattern(v value) {
	if pair, _ := v.([]value); len(pair) > 0 {
		v = pair[0] // the form [pattern, flags]
	}
	pattern, _ := v.(string)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.patterns[pattern] {
		return
	}
	if c.patternBytes > maxPatternBytes {
		compiled, _ := gojq.Compile(c.query, c.options...) // it has compiled before
		c.current.Store(compiled)
		c.patterns, c.patternBytes = map[string]bool{}, 0
	}
	c.patterns[pattern], c.patternBytes = true, c.patternBytes+bytesPerPattern+len(pattern)
}
