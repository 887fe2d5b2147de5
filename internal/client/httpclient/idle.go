package httpclient

import (
	"slices"
	"time"
)

// takeIdle returns the host's most recently used connection, or nil.
func (p *pool) takeIdle(host string) *directConn {
	for {
		c := p.popIdle(host)
		// If the server has sent data without a request, close the connection. That data would be read
		// as the next response.
		if c == nil || time.Since(c.idleSince) < skipCheckWithin || isOpenAndIdle(c.Conn.(*trackedConn).Conn) {
			return c
		}
		_ = c.Close()
	}
}

func (p *pool) popIdle(host string) *directConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.host == host {
			p.idle = slices.Delete(p.idle, i, i+1)
			return c
		}
	}
	return nil
}

func (p *pool) putIdle(c *directConn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	p.idle = append(p.idle, c)
	isFull := len(p.idle) > p.transport.MaxIdleConns
	if isFull {
		c = p.idle[0]
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	p.mu.Unlock()
	if isFull {
		_ = c.Close()
	}
}

// closeIdle closes the direct connections that have been idle for at least age.
func (p *pool) closeIdle(age time.Duration) {
	var old []*directConn
	p.mu.Lock()
	p.idle = slices.DeleteFunc(p.idle, func(c *directConn) bool {
		isOld := time.Since(c.idleSince) >= age
		if isOld {
			old = append(old, c)
		}
		return isOld
	})
	p.mu.Unlock()
	for _, c := range old {
		_ = c.Close()
	}
}
