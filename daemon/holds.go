package daemon

import (
	"cmp"
	"fmt"

	"github.com/sriovd/sriovd/daemon/gate"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
)

// Pauses and other people's cordons, which hold also while they cannot be seen.

// holdsNow takes each hold from the cluster where it shows, and from the journal where it does not.
func (t *turn) holdsNow() gate.Holds {
	holds := t.state().Holds
	if node := t.view.Node; node != nil {
		holds.NodePaused, holds.ForeignCordon = node.Annotations[kube.AnnotationPaused] == "true", node.Cordon == kube.CordonForeign
	}
	if t.leases.Err == nil {
		holds.PoolPaused = t.leases.Paused != nil
	}
	return holds
}

func (t *turn) rememberHolds() {
	holds := t.holdsNow()
	t.journal.Note("", func(s *journal.State) { s.Holds = holds })
}

// handsOff says why even drift and a failed change are to be left as they are, or is empty.
func (t *turn) handsOff() string { return t.sayHolds(t.state().Holds) }

func (t *turn) sayHolds(holds gate.Holds) string {
	if closed := gate.HandsOff(gate.Facts{Settings: t.settings, Node: cmp.Or(t.view.Name, "NODE"), Pool: t.pool(), Holds: holds}); closed != nil {
		return closed.Message
	}
	return ""
}

// nodeMissing says how to get a Node back, and how to lift a hold if kubelet cannot do that.
// A hold is only a detail, since the message may become a failure's and outlast it.
func (t *turn) nodeMissing() outcome {
	o := t.waitFor(status.NodeMissing, fmt.Sprintf("Node %s is not registered; restart kubelet if it was deleted", t.view.Name))
	if holds := t.state().Holds; holds.PoolPaused {
		o.detail = t.sayHolds(gate.Holds{PoolPaused: true})
	} else if t.sayHolds(holds) != "" {
		o.detail = "its pause or cordon still holds until then, or lift it with `sriovd retry`"
	}
	return o
}

// liftOrphanedHolds forgets the holds of a deleted Node. Only a person may ask for it: the host may be about to be retired.
func (t *turn) liftOrphanedHolds() {
	if t.view.Err == nil && t.view.Node == nil {
		t.journal.Note("", func(s *journal.State) { s.Holds = gate.Holds{PoolPaused: s.Holds.PoolPaused} })
	}
}
