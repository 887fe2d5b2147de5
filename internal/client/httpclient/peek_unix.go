//go:build unix

package httpclient

import (
	"errors"
	"net"
	"syscall"
)

const canPeek = true

// isOpenAndIdle reports whether a TCP connection is open, with nothing to read. It does not block.
func isOpenAndIdle(conn net.Conn) (idle bool) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	return err == nil && raw.Read(func(fd uintptr) bool {
		_, err := syscall.Read(int(fd), make([]byte, 1))
		idle = errors.Is(err, syscall.EAGAIN)
		return true
	}) == nil && idle
}
