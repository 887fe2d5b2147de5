package rig

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Ledger compares the orders that were produced with those that the endpoint
// accepted, and with the group's commits, which it polls. It is safe in parallel.
type Ledger struct {
	t     T
	kafka *Kafka
	watch func()

	mu         sync.Mutex
	partitions map[topicPartition]*partitionLedger
	// rank numbers the orders, from 1, by their first arrival.
	rank       map[int]int
	excused    map[int]bool
	duplicates int
}

type partitionLedger struct {
	orders  []entry
	end     int64
	commits []commit
}

type entry struct {
	id     int
	offset int64
	key    string
}

// commit is an offset, and how many orders had arrived just after it was first seen.
type commit struct {
	offset  int64
	arrived int
}

// Findings are the broken promises, as lists of order ids.
type Findings struct {
	// Lost were expected, and have not arrived.
	Lost []int
	// Unexpected have arrived, and were not expected.
	Unexpected []int
	// OutOfOrder first arrived before an earlier order of their key.
	OutOfOrder []int
	// CommittedEarly were passed by a commit before they had arrived.
	CommittedEarly []int
}

func newLedger(t T, kafka *Kafka) *Ledger {
	l := &Ledger{t: t, kafka: kafka, partitions: map[topicPartition]*partitionLedger{}, rank: map[int]int{}, excused: map[int]bool{}}
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	l.watch = sync.OnceFunc(func() {
		watcher.Go(func() {
			for ctx.Err() == nil {
				l.noteCommits(kafka.commits(ctx))
				time.Sleep(50 * time.Millisecond)
			}
		})
	})
	t.Cleanup(func() {
		cancel()
		watcher.Wait()
	})
	return l
}

// Expect enters orders that have been produced, and so have offsets.
func (l *Ledger) Expect(orders ...*kgo.Record) {
	l.expect(orders)
	l.watch()
}

func (l *Ledger) expect(orders []*kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, order := range orders {
		at := topicPartition{order.Topic, order.Partition}
		if l.partitions[at] == nil {
			l.partitions[at] = &partitionLedger{}
		}
		p := l.partitions[at]
		p.orders = append(p.orders, entry{OrderID(order.Value), order.Offset, string(order.Key)})
		p.end = max(p.end, order.Offset+1)
	}
}

// Excuse says that orders are settled some other way, such as by the DLQ.
func (l *Ledger) Excuse(ids ...int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		l.excused[id] = true
	}
}

// Arrived counts the different orders that the endpoint has accepted.
func (l *Ledger) Arrived() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.rank)
}

// Has reports whether the endpoint has accepted an order.
func (l *Ledger) Has(id int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rank[id] > 0
}

// Duplicates counts the arrivals after each order's first.
func (l *Ledger) Duplicates() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.duplicates
}

// AllCommitted reports whether commits have been seen past every expected order.
func (l *Ledger) AllCommitted() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range l.partitions {
		if p.committed() < p.end {
			return false
		}
	}
	return true
}

func (p *partitionLedger) committed() int64 {
	if len(p.commits) == 0 {
		return 0
	}
	return p.commits[len(p.commits)-1].offset
}

func (l *Ledger) arrive(ids []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		if l.rank[id] > 0 {
			l.duplicates++
		} else {
			l.rank[id] = len(l.rank) + 1
		}
	}
}

func (l *Ledger) noteCommits(offsets map[topicPartition]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for at, offset := range offsets {
		if p := l.partitions[at]; p != nil && offset > p.committed() {
			p.commits = append(p.commits, commit{offset, len(l.rank)})
		}
	}
}

// Check fails the test on any finding. Duplicates are none: see Duplicates.
func (l *Ledger) Check() {
	l.t.Helper()
	findings := l.Audit()
	for problem, ids := range map[string][]int{
		"were lost":                           findings.Lost,
		"arrived, and should not have":        findings.Unexpected,
		"overtook another of their key":       findings.OutOfOrder,
		"were committed before their arrival": findings.CommittedEarly,
	} {
		if len(ids) > 0 {
			l.t.Errorf("%d orders %s, starting with %v", len(ids), problem, ids[:min(len(ids), 10)])
		}
	}
}

// Audit fetches the commits once more, and returns the findings so far.
func (l *Ledger) Audit() Findings {
	l.noteCommits(l.kafka.commits(context.Background()))
	return l.findings()
}

func (l *Ledger) findings() Findings {
	l.mu.Lock()
	defer l.mu.Unlock()
	var f Findings
	expected := map[int]bool{}
	for _, p := range l.partitions {
		slices.SortFunc(p.orders, func(a, b entry) int { return cmp.Compare(a.offset, b.offset) })
		commits, lastRank := p.commits, map[string]int{}
		for _, order := range p.orders {
			expected[order.id] = true
			if l.excused[order.id] {
				continue
			}
			for len(commits) > 0 && commits[0].offset <= order.offset {
				commits = commits[1:]
			}
			rank := l.rank[order.id]
			if len(commits) > 0 && (rank == 0 || rank > commits[0].arrived) {
				f.CommittedEarly = append(f.CommittedEarly, order.id)
			}
			switch {
			case rank == 0:
				f.Lost = append(f.Lost, order.id)
			case rank < lastRank[order.key]:
				f.OutOfOrder = append(f.OutOfOrder, order.id)
			default:
				lastRank[order.key] = rank
			}
		}
	}
	for id := range l.rank {
		if !expected[id] {
			f.Unexpected = append(f.Unexpected, id)
		}
	}
	for _, ids := range [][]int{f.Lost, f.Unexpected, f.OutOfOrder, f.CommittedEarly} {
		slices.Sort(ids)
	}
	return f
}
