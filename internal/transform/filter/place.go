package filter

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/firehose/firehose/internal/codec/jsontext"
	"github.com/firehose/firehose/internal/codec/wire"
	"github.com/firehose/firehose/record"
)

// A place is where a value is in the records of a source. The zero value is a
// place that no protobuf record has.
type place struct {
	// typed says that the schema has the place, with this shape at the end of these steps.
	typed bool
	shape wire.Shape
	steps []wire.Step
	// picks lead to the place in JSON.
	picks []pick
}

// A pick goes from a compact JSON value, or nil, to a part of it, or nil.
type pick func(value []byte) []byte

func (s source) root() place {
	if s.Message == nil {
		return place{}
	}
	return place{typed: true, shape: wire.PlanOf(s.Message).Shape()}
}

func (p place) follow(step wire.Step) place {
	return place{typed: true, shape: step.To, steps: append(slices.Clip(p.steps), step)}
}

func (p place) pick(next pick) place { return place{picks: append(slices.Clip(p.picks), next)} }

// A view is a record that has been read as far as is needed to find its places.
type view struct {
	isProto bool
	doc     wire.Doc
	// json is the record, if it is JSON, and else the last value that was asked for.
	json []byte
}

var views = sync.Pool{New: func() any { return new(view) }}

// viewing makes a test of one that reads places.
func (s source) viewing(keeps func(*view) (bool, error)) test {
	return s.sparingTombstones(func(r *record.Record) (keep bool, err error) {
		v := views.Get().(*view)
		defer views.Put(v)
		defer v.doc.Release()
		if v.isProto = s.Message != nil; !v.isProto {
			v.json, err = s.appendJSON(v.json[:0], r)
		} else if err = v.doc.Read(wire.PlanOf(s.Message), s.bytes(r)); err != nil {
			err = s.undecodable(err)
		}
		if err != nil {
			return false, err
		}
		return keeps(v)
	})
}

// at returns the value at p as compact JSON, until the next call. An unset
// field has its default, and a place that the record lacks is null.
func (v *view) at(p place) (text []byte, err error) {
	if !v.isProto {
		text = v.json
		for _, next := range p.picks {
			text = next(text)
		}
	} else if value, found := v.doc.Root().Follow(p.steps, true); found && p.typed {
		v.json, err = value.AppendJSON(v.json[:0], wire.Style{Integers: wire.QuoteNone})
		text = v.json
	}
	if text == nil {
		text = null
	}
	return text, err
}

var null = []byte("null")

// has reports whether the record sets the value at p.
func (v *view) has(p place) bool {
	if !v.isProto {
		text, _ := v.at(p)
		return !jsontext.IsNull(text)
	}
	value, found := v.doc.Root().Follow(p.steps, true)
	return found && p.typed && value.IsSet()
}

// count returns the number of items at p.
func (v *view) count(p place) int {
	if !v.isProto {
		text, _ := v.at(p)
		return jsontext.Count(text)
	}
	if value, found := v.doc.Root().Follow(p.steps, true); found && p.typed {
		return value.Len()
	}
	return 0
}

// sameName reports whether two names differ at most as order_id, orderId and OrderId do.
func sameName(a []byte, b string) bool {
	for {
		a, b = bytes.TrimLeft(a, "_"), strings.TrimLeft(b, "_")
		if len(a) == 0 || len(b) == 0 {
			return len(a) == len(b)
		}
		if a[0] != b[0] && (a[0]|0x20 != b[0]|0x20 || a[0]|0x20 < 'a' || a[0]|0x20 > 'z') {
			return false
		}
		a, b = a[1:], b[1:]
	}
}

// memberPick picks the member with exactly this name.
func memberPick(name string) pick {
	return func(value []byte) (found []byte) {
		for items := jsontext.ItemsOf(value); items.Next() && items.Name != nil; {
			if string(jsontext.Text(items.Name)) == name {
				found = items.Value
			}
		}
		return found
	}
}

// fieldPick picks the member with this name, or else with it in another
// spelling. A time in a string has the fields of a protobuf Timestamp.
func fieldPick(name string) pick {
	exact, isSeconds, isNanos := memberPick(name), strings.EqualFold(name, "seconds"), strings.EqualFold(name, "nanos")
	return func(value []byte) []byte {
		if (isSeconds || isNanos) && jsontext.IsString(value) {
			switch moment, isTime := jsontext.ParseTime(jsontext.Text(value)); {
			case isTime && isSeconds:
				return strconv.AppendInt(nil, moment.Unix(), 10)
			case isTime:
				return strconv.AppendInt(nil, int64(moment.Nanosecond()), 10)
			}
		}
		found := exact(value)
		for items := jsontext.ItemsOf(value); found == nil && items.Next() && items.Name != nil; {
			if sameName(jsontext.Text(items.Name), name) {
				found = items.Value
			}
		}
		return found
	}
}

func elementPick(index int) pick {
	return func(value []byte) []byte {
		for items, i := jsontext.ItemsOf(value), 0; items.Next() && items.Name == nil; i++ {
			if i == index {
				return items.Value
			}
		}
		return nil
	}
}

func countPick(of pick) pick {
	return func(value []byte) []byte { return strconv.AppendInt(nil, int64(jsontext.Count(of(value))), 10) }
}

// field returns the place of a field, named in any spelling. It reports false
// if the schema lacks it.
func (p place) field(name string) (place, bool) {
	if !p.typed {
		return p.pick(fieldPick(name)), true
	}
	message := p.shape.Message()
	if message == nil {
		return place{}, false
	}
	step, found := p.shape.Named(name)
	for i := 0; !found && i < message.Fields().Len(); i++ {
		if f := message.Fields().Get(i); sameName([]byte(f.Name()), name) {
			step, found = p.shape.Numbered(f.Number())
		}
	}
	if !found {
		return place{}, false
	}
	return p.follow(step), true
}
