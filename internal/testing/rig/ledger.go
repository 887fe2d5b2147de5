package rig

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Ledger checks the delivery guarantees. It compares the orders that were produced
// with those that the endpoint accepted, and with the group's committed offsets,
// which it polls. It is safe for concurrent use.
type Ledger struct {
	t            T
	kafka        *Kafka
	startPolling func()

	mu         sync.Mutex
	partitions map[topicPartition]*partitionLedger
	// arrivalNumber maps an order's id to its place among the first arrivals, starting at 1.
	arrivalNumber map[int]int
	exempt        map[int]bool
	duplicates    int
}

type partitionLedger struct {
	orders  []expectedOrder
	end     int64
	commits []commit
}

type expectedOrder struct {
	id     int
	offset int64
	key    string
}

// commit is a committed offset, with the number of orders that had arrived when the
// ledger first saw that offset.
type commit struct {
	offset  int64
	arrived int
}

// Violations lists the ids of the orders for which a delivery guarantee was broken.
type Violations struct {
	// Lost orders were expected, and have not arrived.
	Lost []int
	// Unexpected orders have arrived, and were not expected.
	Unexpected []int
	// OutOfOrder orders first arrived before an earlier order with the same key.
	OutOfOrder []int
	// CommittedEarly orders had their offset committed before they arrived.
	CommittedEarly []int
}

func newLedger(t T, kafka *Kafka) *Ledger {
	l := &Ledger{t: t, kafka: kafka, partitions: map[topicPartition]*partitionLedger{}, arrivalNumber: map[int]int{}, exempt: map[int]bool{}}
	ctx, cancel := context.WithCancel(context.Background())
	var poller sync.WaitGroup
	l.startPolling = sync.OnceFunc(func() {
		poller.Go(func() {
			for ctx.Err() == nil {
				l.recordCommits(kafka.commits(ctx))
				time.Sleep(50 * time.Millisecond)
			}
		})
	})
	t.Cleanup(func() {
		cancel()
		poller.Wait()
	})
	return l
}

// Expect adds orders that must arrive. Produce them first, so that they have offsets.
func (l *Ledger) Expect(orders ...*kgo.Record) {
	l.expect(orders)
	l.startPolling()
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
		p.orders = append(p.orders, expectedOrder{OrderID(order.Value), order.Offset, string(order.Key)})
		p.end = max(p.end, order.Offset+1)
	}
}

// Exempt marks orders that need not arrive because they are settled in another way,
// such as by the DLQ.
func (l *Ledger) Exempt(ids ...int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		l.exempt[id] = true
	}
}

// Arrived returns how many distinct orders the endpoint has accepted.
func (l *Ledger) Arrived() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.arrivalNumber)
}

// Has reports whether the endpoint has accepted an order.
func (l *Ledger) Has(id int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arrivalNumber[id] > 0
}

// Duplicates returns how many times an order was accepted again after its first arrival.
func (l *Ledger) Duplicates() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.duplicates
}

// AllCommitted reports whether the offset of every expected order has been committed.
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

func (l *Ledger) recordArrivals(ids []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		if l.arrivalNumber[id] > 0 {
			l.duplicates++
		} else {
			l.arrivalNumber[id] = len(l.arrivalNumber) + 1
		}
	}
}

func (l *Ledger) recordCommits(offsets map[topicPartition]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for at, offset := range offsets {
		if p := l.partitions[at]; p != nil && offset > p.committed() {
			p.commits = append(p.commits, commit{offset, len(l.arrivalNumber)})
		}
	}
}

// Check fails the test if there is any violation. A duplicate is not a violation:
// a test that allows none checks Duplicates.
func (l *Ledger) Check() {
	l.t.Helper()
	violations := l.Audit()
	for problem, ids := range map[string][]int{
		"were lost":                    violations.Lost,
		"arrived, and should not have": violations.Unexpected,
		"arrived before an earlier order with the same key": violations.OutOfOrder,
		"were committed before their arrival":               violations.CommittedEarly,
	} {
		if len(ids) > 0 {
			l.t.Errorf("%d orders %s, starting with %v", len(ids), problem, ids[:min(len(ids), 10)])
		}
	}
}

// Audit fetches the committed offsets once more, and returns the violations so far.
func (l *Ledger) Audit() Violations {
	l.recordCommits(l.kafka.commits(context.Background()))
	return l.violations()
}

func (l *Ledger) violations() Violations {
	l.mu.Lock()
	defer l.mu.Unlock()
	var f Violations
	expected := map[int]bool{}
	for _, p := range l.partitions {
		slices.SortFunc(p.orders, func(a, b expectedOrder) int { return cmp.Compare(a.offset, b.offset) })
		commits, lastArrivalOfKey := p.commits, map[string]int{}
		for _, order := range p.orders {
			expected[order.id] = true
			if l.exempt[order.id] {
				continue
			}
			for len(commits) > 0 && commits[0].offset <= order.offset {
				commits = commits[1:]
			}
			arrivalNumber := l.arrivalNumber[order.id]
			if len(commits) > 0 && (arrivalNumber == 0 || arrivalNumber > commits[0].arrived) {
				f.CommittedEarly = append(f.CommittedEarly, order.id)
			}
			switch {
			case arrivalNumber == 0:
				f.Lost = append(f.Lost, order.id)
			case arrivalNumber < lastArrivalOfKey[order.key]:
				f.OutOfOrder = append(f.OutOfOrder, order.id)
			default:
				lastArrivalOfKey[order.key] = arrivalNumber
			}
		}
	}
	for id := range l.arrivalNumber {
		if !expected[id] {
			f.Unexpected = append(f.Unexpected, id)
		}
	}
	for _, ids := range [][]int{f.Lost, f.Unexpected, f.OutOfOrder, f.CommittedEarly} {
		slices.Sort(ids)
	}
	return f
}
