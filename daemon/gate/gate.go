// Package gate decides whether a plan may start. Like the planner, it only looks at what it is given.
// The last gate, a slot, is a write, and so is the daemon's.
package gate

import (
	"fmt"
	"time"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
)

// Facts is what the gates look at.
type Facts struct {
	Settings *config.Settings
	Now      time.Time
	Impact   plan.Impact
	// Scope is the drain that the plan needs, and Admitted the one that has already been let in.
	Scope, Admitted plan.Scope
	// Exempt is set for what needs no approval: the way back, and finishing what was approved.
	Exempt bool

	Node, Pool string
	Holds
	// Maintenance says who else is at work on the node.
	Maintenance string
	// Approved is the config hash that an admin has approved for this node.
	Approved string
	// BlockingPod is a pod here that blocking_pods selects.
	BlockingPod string
	// Immovable says who holds a disturbed VF and is out of a drain's reach.
	Immovable string
}

// Holds is what people have set to keep sriovd off a node. Its JSON is part of the journal's format.
type Holds struct {
	NodePaused    bool `json:"node_paused,omitempty"`
	PoolPaused    bool `json:"pool_paused,omitempty"`
	ForeignCordon bool `json:"foreign_cordon,omitempty"`
}

// Closed is the gate that stops a plan.
type Closed struct {
	Reason  status.Reason
	Message string
	// Opens is when to look again, for a gate that time opens.
	Opens time.Time
}

// Check returns the first gate that is closed, or nil.
func Check(f Facts) *Closed {
	for _, gate := range []func(Facts) *Closed{HandsOff, maintenance, approval, window, blockingPod, holder} {
		if closed := gate(f); closed != nil {
			return closed
		}
	}
	return nil
}

// HandsOff is the gates that stop the repair of drift too.
func HandsOff(f Facts) *Closed {
	switch {
	case f.NodePaused:
		return &Closed{Reason: status.Paused, Message: fmt.Sprintf("this node is paused; resume with `kubectl annotate node %s sriovd.io/paused-`", f.Node)}
	case f.PoolPaused:
		return &Closed{Reason: status.PoolPaused, Message: fmt.Sprintf("pool %q is paused; resume with `sriovd fleet resume %s`", f.Pool, f.Pool)}
	case f.ForeignCordon && !f.Settings.Rollout.ProceedWhenCordoned:
		return &Closed{Reason: status.ForeignCordon, Message: `someone else has cordoned this node; uncordon it, or set foreign_cordon = "proceed"`}
	}
	return nil
}

func maintenance(f Facts) *Closed {
	if f.Maintenance == "" {
		return nil
	}
	return &Closed{Reason: status.OtherMaintenance, Message: f.Maintenance}
}

func approval(f Facts) *Closed {
	var from plan.Impact
	switch f.Settings.Rollout.RequireApproval {
	case config.ApproveLive:
		from = plan.Live
	case config.ApproveDrain:
		from = plan.Drain
	case config.ApproveReboot:
		from = plan.Reboot
	default:
		return nil
	}
	if f.Impact < from || f.Exempt || f.Approved == f.Settings.Hash {
		return nil
	}
	return &Closed{Reason: status.ApprovalNeeded, Message: fmt.Sprintf(
		"a %s change needs approval; see `sriovd plan`, then `kubectl annotate --overwrite node %s sriovd.io/approve=%s`", f.Impact, f.Node, f.Settings.Hash)}
}

// window lets a drain that has begun run past its end.
func window(f Facts) *Closed {
	windows := f.Settings.Rollout.Windows
	if f.Scope <= f.Admitted || windows.Open(f.Now) {
		return nil
	}
	opens, ever := windows.Next(f.Now)
	if !ever {
		return &Closed{Reason: status.OutsideWindow, Message: "a drain needs a maintenance window, and none is ahead; check rollout.window"}
	}
	return &Closed{Reason: status.OutsideWindow, Opens: opens,
		Message: "a drain needs a maintenance window; the next opens " + opens.Format("Mon 2006-01-02 15:04 MST")}
}

func blockingPod(f Facts) *Closed {
	if f.Scope == plan.Nobody || f.BlockingPod == "" {
		return nil
	}
	return &Closed{Reason: status.BlockingPod, Message: fmt.Sprintf("pod %s matches blocking_pods; the drain starts once it has ended", f.BlockingPod)}
}

// holder is asked once: in mid-drain, a pod's VF outlives the pod for a moment and then looks like nobody's.
func holder(f Facts) *Closed {
	if f.Scope <= f.Admitted || f.Immovable == "" {
		return nil
	}
	return &Closed{Reason: status.VFHeld, Message: f.Immovable + ", which no drain can remove; stop it or take the VF from it"}
}
