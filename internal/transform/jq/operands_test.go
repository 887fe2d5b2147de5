package jq

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// listOf returns a JSON array. The format gets each element's index.
func listOf(count int, format string) string {
	var text []byte
	for i := range count {
		text = fmt.Appendf(text, ","+format, i)
	}
	return "[" + string(text[1:]) + "]"
}

// Each of these is one instruction of gojq, which would take minutes or gigabytes for a record that fits Kafka's default limit.
func TestALargeRecordCannotMakeOneInstructionExplode(t *testing.T) {
	lists := fmt.Sprintf(`{"a":%s,"b":%s}`, listOf(60_000, "%d"), listOf(60_000, "-%d.5"))
	text := `"` + strings.Repeat("&", 1_000_000) + `"`
	for _, c := range []struct{ program, input, want string }{
		{`.a - .b`, lists, "more than a second"},
		{`.a -= .b`, lists, "more than a second"},
		{`.a | contains(reverse)`, lists, "pairs of values"},
		{`{a} | inside(.)`, lists, "pairs of values"},
		{`.a | map(0) | indices(.[:30000])`, lists, "pairs of values"},
		{`[.a, (.b[] | [])] | transpose`, lists, "more than 16 MiB"},
		{`gsub("&"; "&amp;")`, text, "matches"},
		{`[scan("(.)")]`, text, "matches"},
		{`[match(["&", "g"])]`, text, "matches"},
		{`[splits("")]`, text, "matches"},
		{`. * 15 | explode`, text, "more than 16 MiB"},
		{`. * 15 | split("")`, text, "more than 16 MiB"},
		{`. * 15 / "&"`, text, "more than 16 MiB"},
		{`"[" + "{\"a\":1}," * 2000000 + "1]" | fromjson | length`, "", "so many values"},
		{`"[" + "0," * 8000000 + "1]" | fromjson | length`, "", "so many values"},
		{`. + 1`, strings.Repeat("7", 1_000_000), "more than 65536 bits"},
		{`"7" * 1000000 | tonumber + 1`, "", "more than 65536 bits"},
	} {
		program, err := Compile(c.program)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := program.Run(nil, []byte(c.input)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %s", c.program, err, c.want)
		}
	}
}

// A value that holds the same part many times takes little memory, so the watchdog does not stop it. This one
// is just over the limit of size, so that the test ends even if a guard is missing.
func TestEveryFunctionThatWalksAValueRefusesOneOverTheLimit(t *testing.T) {
	const large = `(reduce range(20) as $i (1; [., .])) as $v | `
	for text := range strings.FieldsSeq(`$v|tojson $v|tostring $v|format("json") $v|@text $v|@base64 $v|add $v|flatten $v|join("") add($v)
		$v|sort $v|unique $v|min $v|max $v|bsearch(1) [1]|bsearch($v) [1]|sort_by($v) [1]|group_by($v) [1]|unique_by($v) [1]|min_by($v) [1]|max_by($v)
		$v|contains([]) []|contains($v) $v|inside([]) $v|indices(1) $v|index(1) $v|rindex(1) IN($v) IN($v;$v) [1]|INDEX($v) delpaths($v) [1]|JOIN($v;0)
		$v==$v $v<$v [1]-$v {a:$v}*{} "\($v)" error($v) $v|halt_error`) {
		if _, err := runText(t, large+text+" | 1"); !errors.Is(err, errTooLarge) {
			t.Errorf("%s: got %.100v", text, err)
		}
	}
}

func TestTheWatchdogStopsTheFunctionsThatHaveNoGuard(t *testing.T) {
	const shared, text = `reduce range(60) as $i (1; [., .]) | `, `("x" * 999999) as $s | `
	for program, want := range map[string]error{
		shared + `last(tostream)`:                               errTooSlow,
		text + `"y" * 9999 | gsub("y"; $s) | length`:            errTooMuchMemory,
		text + `try ([range(999) | $s + "y"] | length) catch 1`: errTooMuchMemory,
	} {
		if _, err := runText(t, program); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", program, err, want)
		}
	}
	// This one works on each byte, so on a slow machine its time ends first.
	if _, err := runText(t, text+`[range(999) | $s | ascii_upcase] | length`); !errors.Is(err, errTooMuchMemory) && !errors.Is(err, errTooSlow) {
		t.Errorf("got %v, want one of the limits", err)
	}
}

func TestALongStringWithFewMatchesIsNotRefused(t *testing.T) {
	program, err := Compile(`(gsub("a"; "") | length), match("&"; "i").offset, (sub("&"; "") | length), (split("a") | length)`)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := program.Run(nil, []byte(`"a`+strings.Repeat("&", 120_000)+`"`)); string(got) != "120000\n1\n120000\n2\n" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestFromJSONDoesNotCountWhatIsInAString(t *testing.T) {
	if got, err := runText(t, `["\"" + "{,[" * 200000] | tojson | fromjson[0] | length`); got != "600001" || err != nil {
		t.Errorf("got %s and %v", got, err)
	}
}

// If a guard measured the whole record for each item, an order with many items would use up the program's time.
func TestGuardsDoNotMeasureAnInputThatIsNotWalked(t *testing.T) {
	// This input is over the limit of size, so a guard that measures it fails.
	const large = `{id: 1, items: (reduce range(60) as $i (1; [., .]))} | `
	for text, want := range map[string]string{
		`del(.items)`: `{"id":1}`, `delpaths([["items"]])`: `{"id":1}`, `pick(.id)`: `{"id":1}`, `setpath(["id"]; 2).id`: `2`,
		`now > 0`: `true`, `pow(.id + 1; 3)`: `8`, `IN(.id; 1, 2)`: `true`, `add(.id, 2)`: `3`, `INDEX(.id; .)`: `{"1":1}`,
	} {
		if got, err := runText(t, large+text); got != want || err != nil {
			t.Errorf("%s: got %s and %v, want %s", text, got, err, want)
		}
	}
}

func TestPatternsFromRecordsAreNotKeptForEver(t *testing.T) {
	program, err := Compile(`. as $id | "order 7" | test("^order \($id)$")`)
	if err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	before := heapSize()
	for id := range 10_000 {
		if got, err := program.Run(nil, fmt.Append(nil, id)); string(got) != fmt.Sprintln(id == 7) || err != nil {
			t.Fatalf("%d gave %s and %v", id, got, err)
		}
	}
	runtime.GC()
	if heapSize() > before+8<<20 {
		t.Errorf("the heap has grown by %d MiB", (heapSize()-before)>>20)
	}
	runtime.KeepAlive(program)
}

func TestReplacementsAreStoppedBeforeTheyAreJoined(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := runText(t, `("x" * 999999) as $s | "y" * 999 | gsub("y"; $s) | length`)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, errTooMuchMemory) || allocated > 999_999*999 {
		t.Errorf("got %v after %d MiB", err, allocated>>20)
	}
}
