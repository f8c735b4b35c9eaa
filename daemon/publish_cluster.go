package daemon

import (
	"encoding/json"
	"errors"
	"maps"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/slot"
)

// tellCluster is where every turn's chores meet the API. A failure only brings the next turn forward.
func (t *turn) tellCluster(o outcome, summary status.Summary) {
	err := t.requestErr
	if err == nil && t.view.Err == nil {
		if o.passing {
			err = t.renew(t.report.outcome)
		} else if err = t.renew(o); err == nil {
			summary.Message = o.message
			if errs := t.config.errors(); len(errs) > 0 && o.reason != status.InvalidConfig {
				summary.Message += "; the config on disk is not used: " + firstOf(errs)
			}
			err = t.markNode(summary)
		}
		err = errors.Join(err, t.tend())
	} else if err != nil && o.reason == status.AccessDenied {
		summary.Message = o.message
		_ = t.markNode(summary) // the turn has failed already, and is tried again
	}
	if err == nil {
		t.cluster.failures = 0
		return
	}
	t.Log.Debug("a request failed: " + err.Error())
	t.lookAgainIn(t.cluster.retryPause())
	t.cluster.failures++
}

func (t *turn) renew(o outcome) error {
	if t.leases.Err != nil || o.phase == "" {
		return nil
	}
	return t.cluster.slots.Renew(t.requests(), slot.Progress{Phase: string(o.phase), Reason: string(o.reason), Message: o.message})
}

// markNode sets the Node's condition and status, and records an Event where the phase or the trouble is new.
func (t *turn) markNode(now status.Summary) error {
	client := t.cluster.client
	node := client.Snapshot().Node
	if node == nil || t.view.Node == nil || !maps.Equal(node.Labels, t.view.Node.Labels) {
		return nil // the summary is of other labels, and their change brings the next turn
	}
	if t.busy && now.Reason == status.Configured {
		return nil // labels may have changed since the job began, and its end brings the next turn
	}
	var before status.Summary
	_ = json.Unmarshal([]byte(node.Status), &before) // anything unreadable is replaced
	if before.Phase == now.Phase && before.Reason == now.Reason && before.AppliedHash == now.AppliedHash {
		now.Since = before.Since // a reboot or an outage in between is no reason to write
	}
	text, err := json.Marshal(now)
	if err != nil {
		return err
	}
	condition := kube.Condition{Status: now.Reason == status.Configured, Reason: string(now.Reason), Message: now.Line()}
	if err := client.Publish(t.requests(), condition, string(text)); err != nil {
		return err
	}
	trouble := now.Phase == status.Failed || needsAttention(now.Reason)
	switch {
	case trouble && before.Reason != now.Reason:
		return client.Event(t.requests(), kube.EventWarning, "Sriov"+string(now.Reason), now.Line())
	case before.Phase != now.Phase:
		return client.Event(t.requests(), kube.EventNormal, "Sriov"+string(now.Phase), now.Line())
	}
	return nil
}
