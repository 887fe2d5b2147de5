package jq

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/firehose/firehose/internal/codec/jsontext"
)

// Status is an HTTP status that a program has read from a response's body.
type Status struct {
	Code   int
	Reason string
}

// Statuses runs the program on a response's body. Its one output must be a status for the whole request, or
// an array with one for each item. A status is a number, or an object with the members status and reason.
func (p *Program) Statuses(body []byte) (whole Status, items []Status, err error) {
	input, err := jsontext.AppendCompact(make([]byte, 0, len(body)), body)
	if err != nil {
		return whole, nil, fmt.Errorf("the body is %w", err)
	}
	outputs, err := p.Run(nil, input)
	if err != nil {
		return whole, nil, err
	}
	if count := bytes.Count(outputs, []byte("\n")); count != 1 {
		return whole, nil, fmt.Errorf("the program gives %d outputs, and must give one status or one array of them", count)
	}
	output := bytes.TrimSuffix(outputs, []byte("\n"))
	if !jsontext.IsArray(output) {
		whole, err = parseStatus(output)
		return whole, nil, err
	}
	for elements := jsontext.ItemsOf(output); elements.Next(); {
		status, err := parseStatus(elements.Value)
		if err != nil {
			return whole, nil, fmt.Errorf("item %d: %w", len(items)+1, err)
		}
		items = append(items, status)
	}
	return whole, items, nil
}

var errNoStatus = errors.New("a status must be a number from 100 to 599, or an object such as {status: 400, reason: .error}")

func parseStatus(value []byte) (status Status, err error) {
	code := value
	for members := jsontext.ItemsOf(value); members.Next(); {
		switch name := string(members.Name); {
		case name == `"status"`:
			code = members.Value
		case name == `"reason"` && !jsontext.IsNull(members.Value):
			status.Reason = string(jsontext.Text(members.Value))
		}
	}
	// Some APIs write a status as a string, or as 200.0.
	number, err := strconv.ParseFloat(string(jsontext.Text(code)), 64)
	if err != nil || number != math.Trunc(number) || number < 100 || number > 599 {
		return Status{}, errNoStatus
	}
	status.Code = int(number)
	return status, nil
}
