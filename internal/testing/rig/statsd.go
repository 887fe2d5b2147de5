package rig

import (
	"net"
	"strconv"
	"strings"
)

// StatsD is a StatsD server on loopback. Each worker gets one, so that none sends
// metrics to the default port.
type StatsD struct {
	port     int
	received output
}

// NewStatsD starts a server. It is closed when the test ends.
func NewStatsD(t T) *StatsD {
	t.Helper()
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Must(t, err)
	s := &StatsD{port: conn.LocalAddr().(*net.UDPAddr).Port}
	done := make(chan struct{})
	go func() {
		defer close(done)
		packet := make([]byte, 64<<10)
		// Stop reading after 8 MiB, so that a long run uses bounded memory. The kernel
		// drops the later packets.
		for remaining := 8 << 20; remaining > 0; {
			n, err := conn.Read(packet)
			if err != nil {
				return
			}
			_, _ = s.received.Write(append(packet[:n], '\n'))
			remaining -= n
		}
	}()
	t.Cleanup(func() {
		_ = conn.Close()
		<-done
	})
	return s
}

// Env returns the settings that make a worker send its metrics to this server.
func (s *StatsD) Env() Env {
	return Env{"METRIC_STATSD_HOST": "127.0.0.1", "METRIC_STATSD_PORT": strconv.Itoa(s.port)}
}

// Lines returns the metrics received so far.
func (s *StatsD) Lines() []string {
	return strings.FieldsFunc(s.received.String(), func(r rune) bool { return r == '\n' })
}
