package daemon

import (
	"fmt"
	"strings"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
)

// outcome is how a turn ended: what to tell people, and when to look again.
type outcome struct {
	phase  status.Phase
	reason status.Reason
	// message goes on the Node and in the log when it changes. detail is what changes too often for that.
	message, detail string
	again           time.Duration // 0: when something happens
	// passing is set for a wait that is too short to be news.
	passing bool
	// atOnce is set if there is more to do, and nothing to tell yet.
	atOnce bool
}

// proceed asks for the next turn at once.
func proceed() outcome { return outcome{atOnce: true} }

// waitFor is an outcome in the present phase.
func (t *turn) waitFor(reason status.Reason, message string) outcome {
	phase := status.Waiting
	if op := t.op(); op != nil {
		phase = op.Phase
	}
	return outcome{phase: phase, reason: reason, message: message}
}

func (o outcome) after(pause time.Duration) outcome {
	o.again = pause
	return o
}

func (o outcome) sentence() string {
	if o.detail == "" {
		return o.message
	}
	return o.message + "; " + o.detail
}

func firstOf(lines []string) string {
	if len(lines) == 1 {
		return lines[0]
	}
	return fmt.Sprintf("%s (and %d more)", lines[0], len(lines)-1)
}

func oneLine(err error) string {
	if err == nil {
		return ""
	}
	return firstOf(strings.Split(err.Error(), "\n"))
}
