//go:build unix

package httpclient

import (
	"errors"
	"net"
	"syscall"
)

const canPeek = true

// isQuiet reports whether a TCP connection is open, with nothing to read. It does not block.
func isQuiet(conn net.Conn) (quiet bool) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	return err == nil && raw.Read(func(fd uintptr) bool {
		_, err := syscall.Read(int(fd), make([]byte, 1))
		quiet = errors.Is(err, syscall.EAGAIN)
		return true
	}) == nil && quiet
}
