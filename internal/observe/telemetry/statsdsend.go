package telemetry

import (
	"context"
	"net"
	"time"

	"github.com/firehose/firehose/internal/observe/health"
)

const (
	flushInterval = time.Second
	// maxPacket is small enough for one Ethernet frame.
	maxPacket = 1400
	// redialInterval is how often the address is resolved again, so that a change in DNS takes effect.
	redialInterval = time.Minute
)

// run flushes at each interval, and once more when ctx ends. As with any StatsD client, metrics that
// cannot be sent are lost.
func (d *statsD) run(ctx context.Context, state func() State) {
	first := state()
	before := State{Routes: make([]RouteState, len(first.Routes))}
	if first.Kafka != nil {
		before.Kafka = new(health.Consumer)
	}
	out := packetWriter{address: d.address}
	defer out.close()
	ticker := time.NewTicker(flushInterval)
	defer ticker.Stop()
	for last := false; !last; {
		select {
		case <-ctx.Done():
			last = true
			d.noteStop()
		case <-ticker.C:
		}
		now := state()
		out.send(d.takeLines(before, now))
		before = now
	}
}

type packetWriter struct {
	address string
	conn    net.Conn
	dialed  time.Time
}

func (w *packetWriter) send(lines []string) {
	if len(lines) > 0 && (w.conn == nil || time.Since(w.dialed) > redialInterval) {
		w.close()
		w.conn, _ = net.DialTimeout("udp", w.address, flushInterval/2)
		w.dialed = time.Now()
	}
	var packet []byte
	for i, line := range lines {
		packet = append(append(packet, line...), '\n')
		if w.conn != nil && (i == len(lines)-1 || len(packet)+len(lines[i+1]) > maxPacket) {
			_, _ = w.conn.Write(packet[:len(packet)-1])
			packet = packet[:0]
		}
	}
}

func (w *packetWriter) close() {
	if w.conn != nil {
		_ = w.conn.Close()
	}
}
