package parking

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/cespare/xxhash/v2"
	"pgregory.net/rapid"
)

// storedText is version 1 of the format. Brokers have such text, so it must never change. It has an exception for the
// key A-1 of the destination acme, one for that destination, and one for a single record.
const storedText = "firehose1:AQIDAAAAAAAAAAAAAAAAEO3-AAAAAAAAA-gHqJkP8KIEAO0TDuQEUqEGDOxvhP7ePO8f6fs"

var storedOrigin = Origin{TopicID: [16]byte{1, 2, 3, 15: 16}, Partition: 3, Fingerprint: 0xfeed}

func TestStoredCheckpointsOfVersion1StillOpen(t *testing.T) {
	c, err := Decode(storedText)
	equal(t, "the error", err, nil)
	equal(t, "the records to read", c.Unresolved(), []int64{249_999})
	equal(t, "resolved", c.Resolve(map[int64][]Lane{249_999: {{7, 1}, {8, 2}}}), true)
	acme := xxhash.Sum64String("acme")
	equal(t, "checkpoint", c, Checkpoint{Origin: storedOrigin, Offset: 1000, High: 250_000, Unsettled: 70_000, Exceptions: []Exception{
		{From: 1000, Key: (xxhash.Sum64String("A-1") + 3*acme) % (1 << keyBits), IsForTenant: true},
		{From: 1200, Destination: uint32(acme), IsDestination: true, IsForTenant: true},
		{From: 249_999, Key: 7, Destination: 1, IsForTenant: true}, {From: 249_999, Key: 8, Destination: 2, IsForTenant: true},
	}})
}

func TestCheckpointOfAnotherOriginIsNotUsed(t *testing.T) {
	changed := func(change func(*Origin)) Origin {
		origin := storedOrigin
		change(&origin)
		return origin
	}
	for name, c := range map[string]struct {
		text   string
		origin Origin
		offset int64
		want   error
	}{
		"none":            {"", storedOrigin, 1000, ErrNoCheckpoint},
		"another tool's":  {`{"host":"a"}`, storedOrigin, 1000, ErrNoCheckpoint},
		"a later version": {"firehose3:" + storedText[len(version1Prefix):], storedOrigin, 1000, ErrNoCheckpoint},
		"cut short":       {storedText[:len(storedText)-4], storedOrigin, 1000, errDamaged},
		"no numbers":      {withChecksum(make([]byte, 24)), storedOrigin, 1000, errDamaged},
		"too many":        {withChecksum(append(make([]byte, 24), 0, 0, 1, 2, 0)), storedOrigin, 1000, errDamaged},
		"a moved offset":  {storedText, storedOrigin, 999, errOtherOffset},
		"partition":       {storedText, changed(func(o *Origin) { o.Partition++ }), 1000, errOtherOffset},
		"topic":           {storedText, changed(func(o *Origin) { o.TopicID[0]++ }), 1000, ErrOtherTopic},
		"no topic id":     {storedText, changed(func(o *Origin) { o.TopicID = [16]byte{} }), 1000, errOtherSettings},
		"settings":        {storedText, changed(func(o *Origin) { o.Fingerprint++ }), 1000, errOtherSettings},
	} {
		checkpoint, err := Decode(c.text)
		if err == nil {
			err = checkpoint.Verify(c.origin, c.offset)
		}
		equal(t, name, err, c.want)
	}
}

func withChecksum(data []byte) string {
	return version2Prefix + base64.RawURLEncoding.EncodeToString(binary.LittleEndian.AppendUint32(slices.Clone(data), crc32.ChecksumIEEE(data)))
}

// stuckKeys parks one key in every so many offsets, at random. The key of each record is its offset.
func stuckKeys(offsets, every int) Checkpoint {
	table, random := NewTable(Checkpoint{}, false), rand.New(rand.NewPCG(1, 2))
	for offset := range int64(offsets) {
		if random.IntN(every) == 0 {
			table.ParkKey(Record{Offset: offset, Key: uint64(offset), HasOneKey: true}, nil)
		}
	}
	return table.Checkpoint(nil, int64(offsets), int64(offsets), int64(table.Len()))
}

func readKeys(c *Checkpoint) map[int64][]Lane {
	keys := map[int64][]Lane{}
	for _, offset := range c.Unresolved() {
		keys[offset] = []Lane{{Key: uint64(offset)}}
	}
	return keys
}

func TestCheckpointHoldsThousandsOfKeysAndStopsWhereItIsFull(t *testing.T) {
	for _, c := range []struct{ offsets, every, atLeast int }{{1_000_000, 3, 6000}, {10_000_000, 1000, 1400}, {100_000, 1, 30_000}} {
		written := stuckKeys(c.offsets, c.every)
		written.Owner = Owner{Subscription: 77, HasStopped: true}
		text := written.Encode(4096)
		read, err := Decode(text)
		if err != nil || len(text) > 4096 || !read.Resolve(readKeys(&read)) || len(read.Exceptions) < c.atLeast || written.Unlisted == 0 {
			t.Fatalf("%+v: %d bytes hold %d keys: %v", c, len(text), len(read.Exceptions), err)
		}
		equal(t, "the owner", read.Owner, written.Owner)
		equal(t, "the keys below High", read.Exceptions, written.Exceptions)
		equal(t, "the keys of the whole partition below High", len(read.Exceptions), len(stuckKeys(int(read.High), c.every).Exceptions))
	}
}

func TestCheckpointKeepsTheDestinationOfEachKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		written, lanes := Checkpoint{High: 1000}, map[int64][]Lane{}
		for offset := range rapid.Int64Range(1, 40).Draw(t, "exceptions") {
			e := Exception{From: offset, Destination: rapid.Uint32Range(0, 2).Draw(t, "destination"), IsForTenant: rapid.Bool().Draw(t, "for a tenant")}
			e.Key = uint64(offset) << 40
			switch rapid.IntRange(0, 3).Draw(t, "kind") {
			case 0:
				e.Key, e.IsDestination = 0, true
			case 1:
				e.Output = Output{Before: 2, Version: 9}
			case 2:
				e.anchor, lanes[offset] = recordAtNext, []Lane{{e.Key, e.Destination}}
			}
			written.Exceptions = append(written.Exceptions, e)
		}
		read, err := Decode(written.encode(true))
		equal(t, "the error", err, nil)
		equal(t, "resolved", read.Resolve(lanes), true)
		equal(t, "the exceptions", read.Exceptions, written.Exceptions)
	})
}

func TestKeyThatCannotBeReadAgainSkipsNothing(t *testing.T) {
	for name, change := range map[string]func(keys map[int64][]Lane, offset int64){
		"compaction has removed its record": func(keys map[int64][]Lane, offset int64) { delete(keys, offset) },
		"its record has another key now":    func(keys map[int64][]Lane, offset int64) { keys[offset] = []Lane{{Key: 1 << 40}} },
	} {
		written := stuckKeys(3000, 3)
		read, _ := Decode(written.Encode(4096))
		keys := readKeys(&read)
		change(keys, read.Exceptions[500].From)
		equal(t, name, []bool{read.Resolve(keys), read.High == read.Offset}, []bool{false, true})
	}
}

func FuzzDecodeCheckpoint(f *testing.F) {
	for _, keys := range []int{10, 3000} {
		c := stuckKeys(keys, 3)
		data, _ := base64.RawURLEncoding.DecodeString(c.Encode(4096)[len(version2Prefix):])
		f.Add(data[:len(data)-crc32.Size])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// Random bytes would hardly ever get past the checksum.
		c, err := Decode(withChecksum(data))
		if err != nil {
			return
		}
		isOutside := func(e Exception) bool { return e.From < c.Offset || e.From >= c.High }
		if c.High < c.Offset || c.Unsettled > c.High-c.Offset || slices.ContainsFunc(c.Exceptions, isOutside) {
			t.Fatalf("%+v is not a checkpoint", c)
		}
		c.Resolve(readKeys(&c))
		if oldest := NewTable(c, true).Oldest(); oldest < c.Offset {
			t.Fatalf("offset %d is parked, before %d", oldest, c.Offset)
		}
	})
}

func TestGroupsAgreeWithAMap(t *testing.T) {
	var table groups
	model, random := map[uint64]int64{}, rand.New(rand.NewPCG(3, 4))
	for step := range int64(200_000) {
		id := random.Uint64N(2000)
		want, exists := model[id]
		g := table.find(id)
		if (g != nil) != exists || exists && g.next != want || table.count != len(model) {
			t.Fatalf("step %d: id %d has %+v, want %d, %v", step, id, g, want, exists)
		}
		// The table grows and shrinks in turn.
		if isGrowing := step/20_000%2 == 0; exists && (!isGrowing || step%5 == 0) {
			table.remove(id)
			delete(model, id)
		} else if !exists && isGrowing {
			table.add(group{id: id, next: step})
			model[id] = step
		}
	}
}

func equal[T any](t rapid.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

// Two keys can have the same hash, and the hash of a destination can be 0.
func TestCheckpointListsAKeyWhoseRecordsAreForTwoDestinations(t *testing.T) {
	table := NewTable(Checkpoint{}, true)
	table.ParkKey(Record{Offset: 1, Key: 7}, nil)
	table.PassOver(Record{Offset: 2, Key: 7, Destination: 5})
	listed := table.Checkpoint(nil, 3, 3, 2).Exceptions
	equal(t, "the exceptions", listed, []Exception{{From: 1, Key: 7, Destination: 5}})
}

func TestKeyOfTwoDestinationsNeitherEndsWithOneOfThemNorWaitsForIt(t *testing.T) {
	table := NewTable(Checkpoint{}, true)
	table.ParkKey(Record{Offset: 1, Key: 7, Destination: 1}, nil)
	table.ParkKey(Record{Offset: 2, Key: 7, Destination: 2}, nil)
	table.Forget(map[uint32]bool{1: true})
	if groups := slices.Collect(table.Groups); len(groups) != 1 || groups[0].Next != 1 || groups[0].Destination != 0 {
		t.Fatalf("the groups are %+v", groups)
	}
}
