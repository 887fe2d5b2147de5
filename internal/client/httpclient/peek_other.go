//go:build !unix

package httpclient

import "net"

// canPeek is false, so every request goes through net/http's transport.
const canPeek = false

func isOpenAndIdle(net.Conn) bool { return false }
