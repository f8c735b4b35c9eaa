package daemon

import (
	"fmt"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
)

// timeLeft counts the time since the last turn against the phase's timeout, if it runs.
// Time that the daemon did not see, or saw without the API, is not counted.
func (t *turn) timeLeft(timeout time.Duration, runs bool) time.Duration {
	if runs {
		if !t.counted.IsZero() {
			t.phase.elapsed += t.now.Sub(t.counted)
		}
		t.phase.counting = t.now
	}
	total := t.op().Elapsed + t.phase.elapsed
	if t.phase.elapsed >= time.Minute && t.op().Elapsed < timeout {
		t.phase.elapsed = 0
		t.note("", func(op *journal.Operation) { op.Elapsed = total })
	}
	return timeout - total
}

func backoff(first time.Duration, failures int, limit time.Duration) time.Duration {
	return min(first<<min(failures, 16), limit)
}

func roughly(d time.Duration) string {
	if d < time.Minute {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%dm", d.Round(time.Minute)/time.Minute)
}
