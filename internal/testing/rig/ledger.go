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
//
// It takes about 40 bytes for each order, in slices that are indexed by id, so that it can follow many millions.
type Ledger struct {
	t            T
	kafka        *Kafka
	startPolling func()

	mu         sync.Mutex
	partitions map[topicPartition]*partitionLedger
	// orders is indexed by id. unreadable reports whether something that is not an order has arrived.
	orders     []order
	unreadable bool
	// newest has an element for each key of each partition: the highest offset that Late has seen arrive.
	newest []int64
	// unseen holds the ids of the arrivals that Late has not looked at yet.
	unseen                    []int32
	arrived, duplicates, late int
}

type partitionLedger struct {
	ids []int32
	// keys maps a key to its index in Ledger.newest.
	keys    map[string]int32
	end     int64
	commits []commit
}

type order struct {
	offset int64
	key    int32
	// arrivalNumber is the order's place among the first arrivals, starting at 1.
	arrivalNumber        int32
	isExpected, isExempt bool
}

func (l *Ledger) order(id int) *order {
	if id >= len(l.orders) {
		l.orders = append(l.orders, make([]order, id+1-len(l.orders))...)
	}
	return &l.orders[id]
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
	l := &Ledger{t: t, kafka: kafka, partitions: map[topicPartition]*partitionLedger{}}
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
	for _, record := range orders {
		at := topicPartition{record.Topic, record.Partition}
		if l.partitions[at] == nil {
			l.partitions[at] = &partitionLedger{keys: map[string]int32{}}
		}
		p, id := l.partitions[at], OrderID(record.Value)
		key, isKnown := p.keys[string(record.Key)]
		if !isKnown {
			key = int32(len(l.newest))
			p.keys[string(record.Key)], l.newest = key, append(l.newest, -1)
		}
		o := l.order(id)
		o.offset, o.key, o.isExpected = record.Offset, key, true
		p.ids, p.end = append(p.ids, int32(id)), max(p.end, record.Offset+1)
	}
}

// Exempt marks orders that need not arrive because they are settled in another way,
// such as by the DLQ.
func (l *Ledger) Exempt(ids ...int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		l.order(id).isExempt = true
	}
}

// Arrived returns how many distinct orders the endpoint has accepted.
func (l *Ledger) Arrived() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.arrived
}

// Has reports whether the endpoint has accepted an order.
func (l *Ledger) Has(id int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.order(id).arrivalNumber > 0
}

// Duplicates returns how many times an order was accepted again after its first arrival.
func (l *Ledger) Duplicates() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.duplicates
}

// Late returns how many times an order has arrived after a newer one of its key, whether or not it
// was its first arrival. Call it only when the ledger expects every order that has been produced.
func (l *Ledger) Late() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range l.unseen {
		switch o := l.orders[id]; {
		case !o.isExpected:
		case o.offset < l.newest[o.key]:
			l.late++
		default:
			l.newest[o.key] = o.offset
		}
	}
	l.unseen = l.unseen[:0]
	return l.late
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
		if id < 0 {
			l.unreadable = true
			continue
		}
		if o := l.order(id); o.arrivalNumber > 0 {
			l.duplicates++
		} else {
			l.arrived++
			o.arrivalNumber = int32(l.arrived)
		}
		l.unseen = append(l.unseen, int32(id))
	}
}

func (l *Ledger) recordCommits(offsets map[topicPartition]int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for at, offset := range offsets {
		if p := l.partitions[at]; p != nil && offset > p.committed() {
			p.commits = append(p.commits, commit{offset, l.arrived})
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
	lastArrivalOfKey := make([]int, len(l.newest))
	for _, p := range l.partitions {
		slices.SortFunc(p.ids, func(a, b int32) int { return cmp.Compare(l.orders[a].offset, l.orders[b].offset) })
		commits := p.commits
		for _, id := range p.ids {
			order := l.orders[id]
			if order.isExempt {
				continue
			}
			for len(commits) > 0 && commits[0].offset <= order.offset {
				commits = commits[1:]
			}
			arrivalNumber := int(order.arrivalNumber)
			if len(commits) > 0 && (arrivalNumber == 0 || arrivalNumber > commits[0].arrived) {
				f.CommittedEarly = append(f.CommittedEarly, int(id))
			}
			switch {
			case arrivalNumber == 0:
				f.Lost = append(f.Lost, int(id))
			case arrivalNumber < lastArrivalOfKey[order.key]:
				f.OutOfOrder = append(f.OutOfOrder, int(id))
			default:
				lastArrivalOfKey[order.key] = arrivalNumber
			}
		}
	}
	if l.unreadable {
		f.Unexpected = append(f.Unexpected, -1)
	}
	for id, order := range l.orders {
		if order.arrivalNumber > 0 && !order.isExpected {
			f.Unexpected = append(f.Unexpected, id)
		}
	}
	for _, ids := range [][]int{f.Lost, f.Unexpected, f.OutOfOrder, f.CommittedEarly} {
		slices.Sort(ids)
	}
	return f
}
