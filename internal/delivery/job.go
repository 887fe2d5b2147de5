package delivery

import (
	"slices"
	"sort"
	"time"

	"github.com/firehose/firehose/record"
)

// job is one request, or one write to the DLQ, with the records that it
// carries. It holds their lanes from when it is opened until it is settled.
type job struct {
	items []*Item
	bytes int
	state jobState
	// rank orders the job's queue: a time, or its oldest record's arrival.
	rank int64
	// target is the key under which an open job is found.
	target string

	// attempts counts the failures that were charged to the job, and tries all of them.
	attempts, tries int
	failure         *record.Failure
	failingSince    time.Time
	sent            time.Time
	probe           bool
	// streak is the breaker's run of failures that this job has counted toward.
	streak int
}

type jobState uint8

const (
	filling jobState = iota
	ready
	inFlight
	backingOff
	letterQueued
	letterInFlight
)

// queue holds jobs by rising rank. Most jobs join at the end and leave at the
// front, which a sorted slice does well.
type queue []*job

func (q *queue) push(j *job, rank int64) {
	j.rank = rank
	at := sort.Search(len(*q), func(i int) bool { return (*q)[i].rank > rank })
	*q = slices.Insert(*q, at, j)
}

func (q *queue) pop() *job {
	j := (*q)[0]
	(*q)[0] = nil
	if len(*q) == 1 {
		*q = (*q)[:0] // keeps the room, as the queue is mostly this short
	} else {
		*q = (*q)[1:]
	}
	return j
}

func (q *queue) remove(j *job) {
	at := slices.Index(*q, j)
	*q = slices.Delete(*q, at, at+1)
}

// due reports whether the first job of a queue that is ranked by time may go.
func (q queue) due(now int64) bool { return len(q) > 0 && q[0].rank <= now }

// lane is the records of one key. It exists while a job holds it.
type lane struct {
	job *job
	// inJob counts the lane's records in that job.
	inJob int
	// first and last are the records queued behind the job.
	first, last *Item
	queued      int
	// pace is how long the lane's requests take, or 0 before the first answer.
	pace time.Duration
}

func (l *lane) pushBack(it *Item) {
	if l.first == nil {
		l.first = it
	} else {
		l.last.behind = it
	}
	l.last = it
	l.queued++
}

func (l *lane) pushFront(it *Item) {
	if l.first == nil {
		l.last = it
	}
	it.behind, l.first = l.first, it
	l.queued++
}

func (l *lane) popFront() *Item {
	it := l.first
	l.first, it.behind = it.behind, nil
	l.queued--
	return it
}

// freeList recycles values under the scheduler's lock.
type freeList[T job | lane] []*T

func (f *freeList[T]) get() *T {
	n := len(*f)
	if n == 0 {
		return new(T)
	}
	value := (*f)[n-1]
	*f = (*f)[:n-1]
	return value
}

func (f *freeList[T]) put(value *T, limit int) {
	if len(*f) < limit {
		*f = append(*f, value)
	}
}
