package node

import (
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

// tick is the clock's resolution, in real time.
const tick = 4 * time.Millisecond

// Clock runs faster than real time, and jumps on Step. On a busy machine it
// falls behind rather than leaping, so load does not make timeouts expire.
type Clock struct {
	*clocktesting.FakeClock
	stop chan struct{}
}

// NewClock starts a clock at the present time.
func NewClock(speed int) *Clock {
	c := &Clock{FakeClock: clocktesting.NewFakeClock(time.Now()), stop: make(chan struct{})}
	go func() {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				c.Step(tick * time.Duration(speed))
			case <-c.stop:
				return
			}
		}
	}()
	return c
}

// Stop ends the clock, after the nodes that use it.
func (c *Clock) Stop() { close(c.stop) }
