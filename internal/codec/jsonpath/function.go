package jsonpath

import (
	"math"
	"slices"
	"strconv"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// IsLength reports whether the path ends in length() or size(), which mean the same.
func (p Path) IsLength() bool { return p.Function == "length" || p.Function == "size" }

// call applies the path's function. An arithmetic function gives one result for all
// the matches together, and so does length() in a path with "..". Any other function
// gives one result for each match.
func (m *Matcher) call(dst []byte, path Path) ([]byte, bool) {
	switch {
	case path.IsLength() && slices.ContainsFunc(path.Steps, func(s Step) bool { return s.Scan }):
		total := 0
		for _, match := range m.matches {
			if jsontext.IsArray(match) {
				total += jsontext.Count(match)
			} else {
				total++
			}
		}
		return strconv.AppendInt(dst, int64(total), 10), true
	case !path.IsLength() && path.Function != "keys" && path.Function != "first" && path.Function != "last":
		return m.calculate(dst, path.Function)
	case path.Definite():
		return applyFunction(dst, path.Function, m.matches[0])
	}
	start := len(dst)
	for _, match := range m.matches {
		if longer, found := applyFunction(append(dst, ','), path.Function, match); found {
			dst = longer
		}
	}
	return jsontext.Enclose(dst, start, '[', ']'), true
}

func applyFunction(dst []byte, function string, value []byte) ([]byte, bool) {
	items, start := jsontext.ItemsOf(value), len(dst)
	switch function {
	case "keys":
		if !jsontext.IsObject(value) {
			return dst, false
		}
		for items.Next() {
			dst = append(append(dst, ','), items.Name...)
		}
		return jsontext.Enclose(dst, start, '[', ']'), true
	case "first", "last":
		for jsontext.IsArray(value) && items.Next() && function == "last" {
			continue
		}
		return append(dst, items.Value...), items.Value != nil
	}
	if !jsontext.IsObject(value) && !jsontext.IsArray(value) {
		return dst, false
	}
	return strconv.AppendInt(dst, int64(jsontext.Count(value)), 10), true
}

type statistics struct{ count, sum, squares, least, most float64 }

// add also accepts a number inside a string, because protobuf JSON prints 64-bit
// integers as strings.
func (s *statistics) add(value []byte) {
	if f, err := strconv.ParseFloat(string(jsontext.Text(value)), 64); err == nil {
		*s = statistics{s.count + 1, s.sum + f, s.squares + f*f, min(s.least, f), max(s.most, f)}
	}
}

func (m *Matcher) calculate(dst []byte, function string) ([]byte, bool) {
	s := statistics{least: math.Inf(1), most: math.Inf(-1)}
	for _, match := range m.matches {
		if !jsontext.IsArray(match) {
			s.add(match)
			continue
		}
		for items := jsontext.ItemsOf(match); items.Next(); {
			s.add(items.Value)
		}
	}
	result := s.sum
	switch mean := s.sum / s.count; function {
	case "min":
		result = s.least
	case "max":
		result = s.most
	case "avg":
		result = mean
	case "stddev":
		result = math.Sqrt(max(0, s.squares/s.count-mean*mean))
	}
	if s.count == 0 || math.IsNaN(result) || math.IsInf(result, 0) {
		return dst, false
	}
	return jsontext.AppendFloat(dst, result, 64), true
}
