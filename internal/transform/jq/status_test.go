package jq

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyOneStatusOrOneListOfThemIsBelieved(t *testing.T) {
	for _, c := range []struct{ program, body, want string }{
		{".", "\ufeff 200\r\n", "{200 } [] <nil>"},
		{".code", `{"code":200.0}`, "{200 } [] <nil>"},
		{".", `"404"`, "{404 } [] <nil>"},
		{"{status: 400, reason: .error}", `{"error":"no\nroom"}`, "{400 no\nroom} [] <nil>"},
		{".", `[200,{"status":409,"reason":{"a":1}},{"status":201,"reason":null}]`, `{0 } [{200 } {409 {"a":1}} {201 }] <nil>`},
		{".", "", "not JSON"},
		{".", "ok", "the body is not JSON: syntax"},
		{".status", "{}", "must be a number"},
		{".ok", `{"ok":true}`, "must be a number"},
		{".", "[200,0]", "item 2: "},
		{".", "200.5", "must be a number"},
		{".[]", "[200,200]", "gives 2 outputs"},
		{".[]", "[]", "gives 0 outputs"},
		{".a.b", `{"a":1}`, "line 1, column 1"},
	} {
		program, err := Compile(c.program)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintln(program.Statuses([]byte(c.body))); !strings.Contains(got, c.want) {
			t.Errorf("%s on %q gave %s, want %s", c.program, c.body, got, c.want)
		}
	}
}
