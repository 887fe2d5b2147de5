//go:build unix

package httpclient

import (
	"errors"
	"io"
	"net"
	"syscall"
)

const canPeek = true

// readWithoutWaiting reads what a TCP connection has received, whatever its deadline is.
func readWithoutWaiting(conn net.Conn, p []byte) (n int, err error) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	if closed := raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), p) }); closed != nil {
		return 0, closed
	}
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return 0, errWouldWait
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	}
	return n, nil
}
