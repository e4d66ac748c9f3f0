package broker

import (
	"net"
	"sync"
)

// coalescer lets many small writes leave in one. The client library flushes after every message, and a system call
// per message costs both ends more than the message does.
type coalescer struct {
	net.Conn
	mu      sync.Mutex
	changed sync.Cond
	waiting []byte
	err     error
}

// maxWaiting makes a writer block, as on a bare socket, once the broker stops reading.
const maxWaiting = 256 << 10

func newCoalescer(conn net.Conn) *coalescer {
	c := &coalescer{Conn: conn}
	c.changed.L = &c.mu
	go c.flush() // Close ends it.
	return c
}

func (c *coalescer) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.waiting) > maxWaiting && c.err == nil {
		c.changed.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	c.waiting = append(c.waiting, p...)
	c.changed.Broadcast()
	return len(p), nil
}

func (c *coalescer) flush() {
	var sending []byte
	for {
		c.mu.Lock()
		for len(c.waiting) == 0 && c.err == nil {
			c.changed.Wait()
		}
		sending, c.waiting = c.waiting, sending[:0]
		closed := c.err != nil
		c.changed.Broadcast()
		c.mu.Unlock()
		if closed {
			return
		}
		if _, err := c.Conn.Write(sending); err != nil {
			_ = c.Close()
		}
	}
}

func (c *coalescer) Close() error {
	c.mu.Lock()
	c.err = net.ErrClosed
	c.changed.Broadcast()
	c.mu.Unlock()
	return c.Conn.Close()
}
