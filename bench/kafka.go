package main

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firehose/firehose/internal/testing/rig"
)

const usualItems = 4

func cost(t rig.T) {
	plain := buildPlain(t)
	for _, c := range []struct {
		kind   requestKind
		count  int
		factor float64
	}{{batched, 300_000, 8}, {single, 100_000, 2}} {
		f := newFixture(t, 8, usualItems)
		size := f.produce(c.count, c.count/10)
		for _, p := range []protocol{offersHTTP2, https, plainHTTP} {
			f.use(p)
			runs := inTurn(pair.cpuRatio, 1/c.factor, f.runs("", c.kind, c.count, nil), f.runs(plain, c.kind, c.count, nil))
			firehose, baseline := runs.measured, runs.reference
			report(fmt.Sprintf("%s over %s, of %d bytes: %.1f µs a record in %d MiB; plain %.1f µs in %d MiB; %.1f times cheaper",
				c.kind.name, p, size, firehose.cpu, firehose.mib, baseline.cpu, baseline.mib, baseline.cpu/firehose.cpu),
				fmt.Sprintf("%v times, in 128 MiB", c.factor), baseline.cpu/firehose.cpu >= c.factor && firehose.mib <= 128)
		}
	}
}

func distant(t rig.T) {
	// The rate counts from the first request, and the last partition starts about twenty round trips after the first.
	// So the backlog is large, or the start would decide the rate.
	const count, roundTrip = 1_200_000, 30 * time.Millisecond
	for _, partitions := range []int32{1, 64} {
		f := newFixture(t, partitions, usualItems)
		f.produce(count, count/10)
		proxy := rig.NewBrokerProxy(t, f.kafka)
		at := func(delay time.Duration) func() usage {
			return func() usage {
				proxy.Delay(delay)
				return f.run("", batched, count, proxy.Env())
			}
		}
		runs := inTurn(pair.rateRatio, 1.0/3, at(roundTrip), at(0))
		far, near := runs.measured, runs.reference
		report(fmt.Sprintf("partitions: %d; %.0f records a second from a near broker, %.0f (%.0f%%) from one %v away, in %d MiB",
			partitions, near.rate, far.rate, 100*far.rate/near.rate, roundTrip, far.mib), "a third, in 128 MiB", far.rate >= near.rate/3 && far.mib <= 128)
	}
}

func partitions(t rig.T) {
	const count = 1_000_000
	f := newFixture(t, 1000, usualItems)
	f.produce(count, count/10, kgo.ProducerBatchCompression(kgo.ZstdCompression()))
	u := f.measure("", batched, count, nil)
	report(fmt.Sprintf("1000 partitions with zstd: %.1f µs a record in %d MiB", u.cpu, u.mib), "128 MiB", u.mib <= 128)
}

func scale(t rig.T) {
	const count = 200_000
	run := func(count, items int) (u usage, size int) {
		u = isolated(t, func(t rig.T) usage {
			f := newFixture(t, 8, items)
			size = f.produce(count, count/10)
			return f.measure("", batched, count, nil)
		})
		return u, size
	}
	base, small := run(count, usualItems)
	long, _ := run(10*count, usualItems)
	report(fmt.Sprintf("a backlog of %d: %.1f µs a record in %d MiB; of %d: %.1f µs in %d MiB", count, base.cpu, base.mib, 10*count, long.cpu, long.mib),
		"the same, within a quarter", long.cpu <= 1.25*base.cpu && float64(long.mib) <= 1.25*float64(base.mib))
	wide, large := run(count, 72)
	report(fmt.Sprintf("records of %d bytes: %.1f µs; of %d bytes: %.1f µs in %d MiB", small, base.cpu, large, wide.cpu, wide.mib),
		"at most 10 times the CPU", wide.cpu <= 10*base.cpu)
}

func connections(t rig.T) {
	const count = 300_000
	f := newFixture(t, 1, usualItems)
	f.produce(count, count/10)
	var busy atomic.Int64
	f.answer(func(request *rig.Request) rig.Reply {
		time.Sleep(20 * time.Millisecond)
		busy.Add(int64(time.Since(request.At)))
		return rig.OK
	})
	run := func(connections, count int) (rate, percentBusy float64) {
		busy.Store(0)
		rate = f.run("", single, count, rig.Env{"SINK_HTTP_MAX_CONNECTIONS": fmt.Sprint(connections)}).rate
		return rate, 100 * float64(busy.Load()) / float64(f.last.Load()-f.first.Load()) / float64(connections)
	}
	few, fewBusy := run(64, count/10)
	many, manyBusy := run(512, count)
	report(fmt.Sprintf("one partition, a 20 ms endpoint: %.0f records a second on 64 connections (%.0f%% busy), %.0f on 512 (%.0f%% busy); %.1f times",
		few, fewBusy, many, manyBusy, many/few), "5 times", many >= 5*few)
}

func idle(t rig.T) {
	const span = 30 * time.Second
	worker := newFixture(t, 8, usualItems).start("", single, nil)
	worker.AwaitOutput("partition assigned")
	time.Sleep(2 * time.Second)
	before := worker.CPUSoFar()
	time.Sleep(span)
	share := 100 * float64(worker.CPUSoFar()-before) / float64(span)
	resident, private := worker.Memory()
	report(fmt.Sprintf("idle on 8 partitions: %d MiB, of which %d are private, and %.2f%% of a core; the private peak since the start is %d MiB",
		mib(resident), mib(private), share, mib(worker.PeakMemory())), "1% of a core", share < 1)
}

func latency(t rig.T) {
	const count, pause = 2000, 5 * time.Millisecond
	f := newFixture(t, 8, usualItems)
	var mu sync.Mutex
	arrivals := make([]time.Time, count)
	f.answer(func(request *rig.Request) rig.Reply {
		mu.Lock()
		defer mu.Unlock()
		arrivals[request.IDs()[0]] = request.At
		return rig.OK
	})
	f.start("", single, nil).AwaitOutput("partition assigned")
	time.Sleep(time.Second)
	var sent []time.Time
	for _, order := range f.orders(0, count, 100) {
		sent = append(sent, time.Now())
		f.kafka.Produce(order)
		time.Sleep(pause)
	}
	f.await(count)
	mu.Lock()
	defer mu.Unlock()
	var delays []time.Duration
	for i, at := range arrivals {
		delays = append(delays, at.Sub(sent[i]).Round(100*time.Microsecond))
	}
	slices.Sort(delays)
	p99 := delays[count*99/100]
	report(fmt.Sprintf("from produce to arrival, a record every %v: median %v, 99%% within %v", pause, delays[count/2], p99), "20 ms", p99 <= 20*time.Millisecond)
}
