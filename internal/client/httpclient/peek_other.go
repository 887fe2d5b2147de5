//go:build !unix

package httpclient

import (
	"errors"
	"net"
)

// canPeek is false, so every request goes through net/http's transport.
const canPeek = false

func readWithoutWaiting(net.Conn, []byte) (int, error) { return 0, errors.ErrUnsupported }
