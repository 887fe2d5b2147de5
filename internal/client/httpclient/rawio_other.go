//go:build !linux

package httpclient

import "net"

// rawIO saves system calls only on Linux.
type rawIO struct{}

func (*rawIO) writeAndRead(conn net.Conn, unsent, p []byte) (rest []byte, n int, err error) {
	if len(unsent) == 0 {
		n, err = conn.Read(p)
	}
	return unsent, n, err
}
