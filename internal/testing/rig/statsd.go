package rig

import (
	"net"
	"strconv"
	"strings"
)

// StatsD collects metrics, so that no worker sends them to the default port.
type StatsD struct {
	port     int
	received output
}

// NewStatsD listens until t's cleanup.
func NewStatsD(t T) *StatsD {
	t.Helper()
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Must(t, err)
	s := &StatsD{port: conn.LocalAddr().(*net.UDPAddr).Port}
	done := make(chan struct{})
	go func() {
		defer close(done)
		packet := make([]byte, 64<<10)
		// Past this much the kernel drops packets, and a long run's memory stays bounded.
		for room := 8 << 20; room > 0; {
			n, err := conn.Read(packet)
			if err != nil {
				return
			}
			_, _ = s.received.Write(append(packet[:n], '\n'))
			room -= n
		}
	}()
	t.Cleanup(func() {
		_ = conn.Close()
		<-done
	})
	return s
}

// Env points a worker at the listener.
func (s *StatsD) Env() Env {
	return Env{"METRIC_STATSD_HOST": "127.0.0.1", "METRIC_STATSD_PORT": strconv.Itoa(s.port)}
}

// Lines returns the metrics received so far.
func (s *StatsD) Lines() []string {
	return strings.FieldsFunc(s.received.String(), func(r rune) bool { return r == '\n' })
}
