package kafkafetch

import (
	"math/bits"
	"sync"
)

// memory holds one chunk's batches. Its bytes are reused but it is not, so its address stands for that chunk alone.
type memory struct{ bytes []byte }

// spares has the bytes of chunks that have been read, by size class. They would be most of a busy worker's garbage.
var spares [classesPerDoubling * 32]sync.Pool

// classesPerDoubling makes a chunk's memory at most an eighth larger than its batches, as Go's own size classes do.
const classesPerDoubling = 8

// classOf returns the smallest size class that has room for size bytes, and that room.
func classOf(size int) (class, room int) {
	shift := max(0, bits.Len(uint(size-1))-bits.Len(classesPerDoubling))
	steps := (size - 1) >> shift
	return shift*classesPerDoubling + steps, (steps + 1) << shift
}

func copyOf(data []byte) *memory {
	class, room := classOf(len(data))
	if spare, found := spares[class].Get().(*memory); found {
		return &memory{append(spare.bytes[:0], data...)}
	}
	return &memory{append(make([]byte, 0, room), data...)}
}

// Recycle lets a later chunk use this one's memory. It may be called once, and no copy of the chunk may be read afterwards.
func (c *Chunk) Recycle() {
	if c.memory != nil {
		class, _ := classOf(len(c.memory.bytes))
		spares[class].Put(c.memory)
	}
}

// place identifies a batch by its chunk, and by its distance from the chunk's end.
type place struct {
	memory *memory
	left   int
}

func (c *Chunk) place() place { return place{c.memory, len(c.data)} }
