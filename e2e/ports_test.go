//go:build objectstore || (kerberos && realkafka)

package e2e

import (
	"net"
	"testing"

	"github.com/firehose/firehose/internal/testing/rig"
)

// freePorts returns distinct loopback ports, for a program that cannot choose its own.
func freePorts(t *testing.T, count int) (ports []int) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Must(t, err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}
