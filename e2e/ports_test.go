//go:build apiservers || nginx || objectstore || (kerberos && realkafka)

package e2e

import (
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
)

// This range is below Linux's ephemeral ports, and below the ports of scripts/kafka/FreePorts.java.
// So no other test can take a port after freePort has returned it and before the server listens on it.
const firstPort, portCount = 10000, 10000

var portsTried atomic.Int32

// freePort returns a loopback port for a program that cannot choose its own. Each call returns a different one.
func freePort(t *testing.T) int {
	t.Helper()
	// Two test runs on one machine should not try the same ports. The factor keeps them apart even if their process ids are close.
	start := os.Getpid() * 101
	for tried := portsTried.Add(1); tried <= portCount; tried = portsTried.Add(1) {
		port := firstPort + (start+int(tried))%portCount
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil && listener.Close() == nil {
			return port
		}
	}
	t.Fatalf("no port from %d to %d is free", firstPort, firstPort+portCount-1)
	return 0
}
