package jq

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

const (
	// bytesPerValue is what each value counts for, besides its text.
	bytesPerValue = 16
	maxValues     = MaxBytes / bytesPerValue
	// maxIntegerBits limits an integer, because reading or multiplying a very long one is slow.
	maxIntegerBits = 1 << 16
	// maxPairs limits a search for many values among many others.
	maxPairs = 25_000_000
	// maxMatches limits the matches and captures of a regular expression, each of which takes some hundred bytes.
	maxMatches = 100_000
	// These are about the least that Go needs for a parsed object with members, and for any other value with its place in an array or object.
	bytesPerObject, bytesPerParsedValue = 320, 32
)

// guardFunctions are the checks that guard.go puts in a program. One that fails panics with a limitError.
var guardFunctions = []gojq.CompilerOption{
	inputCheck("_sized", checkSize),
	inputCheck("_parsable", checkParsable),
	inputCheck("_matrix", checkMatrix),
	inputCheck("_characters", func(text value) { checkDelimiter(text, "") }),
	inputCheck("_digits", func(v value) {
		if text, ok := v.(string); ok {
			checkDigits(text)
		}
	}),
	argumentCheck("_short_path", checkPath),
	argumentCheck("_separator", checkSeparator),
	argumentCheck("_delimiter", checkDelimiter),
	argumentCheck("_sought", checkSought),
	gojq.WithFunction("_copied", 0, 0, func(v value, _ []value) value {
		if text, ok := v.(string); ok {
			return strings.Clone(text)
		}
		return v
	}),
	gojq.WithFunction("_pattern", 2, 2, func(text value, arguments []value) value {
		checkMatches(text, arguments[0], arguments[1])
		return arguments[0]
	}),
	gojq.WithFunction("_factors", 2, 2, func(v value, factors []value) value {
		a, b := factors[0], factors[1]
		checkSize(a)
		checkSize(b)
		checkRepeat(a, b)
		checkRepeat(b, a)
		if bitsOf(a)+bitsOf(b) > maxIntegerBits {
			panic(errTooLong)
		}
		return v
	}),
	gojq.WithFunction("_are_arrays", 2, 2, func(_ value, operands []value) value {
		if gojq.TypeOf(operands[0]) != "array" || gojq.TypeOf(operands[1]) != "array" {
			return false
		}
		checkSize(operands[1]) // a comparison ends where the smaller side does
		return true
	}),
}

// inputCheck defines a function that passes its input on.
func inputCheck(name string, check func(input value)) gojq.CompilerOption {
	return gojq.WithFunction(name, 0, 0, func(input value, _ []value) value {
		check(input)
		return input
	})
}

// argumentCheck defines a function that passes its argument on.
func argumentCheck(name string, check func(input, argument value)) gojq.CompilerOption {
	return gojq.WithFunction(name, 1, 1, func(input value, arguments []value) value {
		check(input, arguments[0])
		return arguments[0]
	})
}

func checkPath(_, path value) {
	steps, _ := path.([]value)
	if len(steps) > jsontext.MaxDepth {
		panic(errTooDeep)
	}
	for _, step := range steps {
		if isNumberOver(step, maxValues) {
			panic(errTooLarge)
		}
	}
}

func checkSeparator(items, separator value) {
	switch items := items.(type) {
	case []value:
		checkRepeat(separator, len(items))
	case map[string]value:
		checkRepeat(separator, len(items))
	}
}

func checkDelimiter(input, delimiter value) {
	text, _ := input.(string)
	if delimiter, ok := delimiter.(string); ok && len(text) > maxValues && strings.Count(text, delimiter) > maxValues {
		panic(errTooLarge)
	}
}

// checkParsable is for fromjson, whose result can take fifty times the memory of its text.
func checkParsable(input value) {
	checkSize(input)
	text, _ := input.(string)
	if len(text) < maxHeapGrowth/bytesPerObject {
		return
	}
	size, isInString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			isInString = !isInString
		case isInString:
		case c == '{':
			size += bytesPerObject
		case c == '[' || c == ',':
			size += bytesPerParsedValue
		}
	}
	if size > maxHeapGrowth {
		panic(errTooManyValues)
	}
}

// checkMatrix is for transpose, which makes every row as long as the longest.
func checkMatrix(matrix value) {
	rows, _ := matrix.([]value)
	for _, row := range rows {
		if row, _ := row.([]value); len(row)*len(rows) > maxValues {
			panic(errTooLarge)
		}
	}
}

// checkSought is for a search that may compare each value in sought with each in the input. The input's size has been checked.
func checkSought(input, sought value) {
	checkSize(sought)
	if count := countValues(sought); count > 1 && count*countValues(input) > maxPairs {
		panic(limitError(fmt.Sprintf("the program's search may compare more than %d pairs of values", maxPairs)))
	}
}

func countValues(v value) int {
	count := 1
	switch v := v.(type) {
	case []value:
		for _, element := range v {
			count += countValues(element)
		}
	case map[string]value:
		for _, member := range v {
			count += countValues(member)
		}
	}
	return count
}

// checkMatches counts the matches in a long text, because gojq builds them all in one instruction.
func checkMatches(input, pattern, flags value) {
	if pair, _ := pattern.([]value); len(pair) > 1 {
		pattern, flags = pair[0], pair[1]
	}
	text, _ := input.(string)
	expression, _ := pattern.(string)
	letters, _ := flags.(string)
	if !strings.Contains(letters, "g") || len(text)*(1+strings.Count(expression, "(")) < maxMatches {
		return
	}
	if strings.Contains(letters, "i") {
		expression = "(?i)" + expression
	}
	if strings.Contains(letters, "m") {
		expression = "(?s)" + expression
	}
	compiled, err := regexp.Compile(expression)
	if err != nil {
		return // gojq reports it
	}
	if most := maxMatches / (1 + compiled.NumSubexp()); len(compiled.FindAllStringIndex(text, most+1)) > most {
		panic(limitError(fmt.Sprintf("a regular expression has more than %d matches and captures", maxMatches)))
	}
}

func checkDigits(number string) {
	if len(number) > maxIntegerBits*3/10 && strings.Trim(number, "+-0123456789") == "" {
		panic(errTooLong)
	}
}

var (
	errTooLarge      = limitError(fmt.Sprintf("the program has a value of more than %d MiB", MaxBytes>>20))
	errTooDeep       = limitError(fmt.Sprintf("the program has a value that is nested more than %d deep", jsontext.MaxDepth))
	errTooManyValues = limitError(fmt.Sprintf("the text for fromjson has so many values that they need more than %d MiB of memory", maxHeapGrowth>>20))
	errTooLong       = limitError(fmt.Sprintf("the program has an integer of more than %d bits", maxIntegerBits))
)

func isNumberOver(v value, limit int) bool {
	return gojq.TypeOf(v) == "number" && gojq.Compare(v, limit) > 0
}

func checkRepeat(text, times value) {
	if s, _ := text.(string); s != "" && isNumberOver(times, MaxBytes/len(s)) {
		panic(errTooLarge)
	}
}

func bitsOf(v value) int {
	switch n := v.(type) {
	case *big.Int:
		return n.BitLen()
	case json.Number:
		return len(n) * 10 / 3
	}
	return 0
}

// checkSize takes time in proportion to the smaller of the value's size and the limit.
func checkSize(v value) { roomAfter(v, MaxBytes, 0) }

func roomAfter(v value, room, depth int) int {
	switch v := v.(type) {
	case string:
		room -= len(v)
	case json.Number:
		room -= len(v)
	case *big.Int:
		room -= v.BitLen() / 3
	case []value:
		checkDepth(depth)
		for _, element := range v {
			room = roomAfter(element, room, depth+1)
		}
	case map[string]value:
		checkDepth(depth)
		for name, member := range v {
			room = roomAfter(member, room-len(name), depth+1)
		}
	}
	room -= bytesPerValue
	if room < 0 {
		panic(errTooLarge)
	}
	return room
}

func checkDepth(depth int) {
	if depth == jsontext.MaxDepth {
		panic(errTooDeep)
	}
}
