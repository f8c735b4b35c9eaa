package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/drain"
	"github.com/sriovd/sriovd/kube/openshift"
	"github.com/sriovd/sriovd/kube/slot"
)

const (
	// requestBudget bounds all the requests of one turn, so that a connection that hangs cannot starve the watchdog.
	requestBudget = 15 * time.Second
	// firstAPIRetry is the pause after a failed request. It doubles up to apiRetryLimit.
	firstAPIRetry = 250 * time.Millisecond
	apiRetryLimit = 30 * time.Second
)

// identity is the settings that a connection is made with.
type identity struct{ kubeconfig, nodeName, leaseUser, namespace string }

// cluster is the connection to the API server, and the watches on it.
type cluster struct {
	identity
	disconnect context.CancelFunc
	client     *kube.Client
	slots      *slot.Slots
	pods       *drain.Pods
	drainer    *drain.Drainer
	pools      *openshift.Pools
	// failures counts the turns in a row on which a request failed.
	failures int
	// swept is set while no MachineConfigPool can be paused for a holder that is gone.
	swept bool
}

func (c *cluster) retryPause() time.Duration {
	return backoff(firstAPIRetry, c.failures, apiRetryLimit)
}

// connect returns the cluster, and starts anew if its settings have changed. It does not wait.
func (d *daemon) connect() *cluster {
	k := d.config.settings.Kubernetes
	id := identity{k.Kubeconfig, k.NodeName, k.LeaseUser, k.Namespace}
	if op := d.journal.State.Operation; op != nil && op.Namespace != "" {
		id.namespace = op.Namespace
	}
	if d.cluster != nil && d.cluster.identity == id {
		return d.cluster
	}
	if d.cluster != nil {
		d.cluster.disconnect()
	}
	ctx, disconnect := context.WithCancel(d.life)
	c := &cluster{identity: id, disconnect: disconnect}
	c.client = kube.Start(ctx, kube.Options{
		Kubeconfig: id.kubeconfig, NodeName: id.nodeName, LeaseUser: id.leaseUser,
		Root: d.Root, Clock: d.Clock, Log: d.Log, Changed: d.wake, WrapTransport: d.WrapTransport,
	})
	c.slots = slot.Start(ctx, c.client, id.namespace, d.pool(), d.wake)
	c.pods = drain.NewPods(ctx, c.client, d.wake)
	c.drainer = drain.NewDrainer(c.pods)
	c.pools = openshift.NewPools(c.client.Shared(), c.slots.Leases())
	d.cluster = c
	return c
}

// pool is the pool that this node is in. A label that has only just gone still counts.
func (d *daemon) pool() string {
	rollout := d.config.settings.Rollout
	if rollout.PoolLabel == "" {
		return rollout.Pool
	}
	return cmp.Or(d.labels().Remembered()[rollout.PoolLabel], rollout.Pool)
}

// alone is true on a host with no cluster: no kubeconfig, and no kubelet since power-on.
func (t *turn) alone() bool {
	if op := t.op(); t.view.HasKubeconfig || (op != nil && !op.Local) {
		return false
	}
	kubelet, err := t.kubelet()
	return t.booting || (err == nil && !kubelet.Started)
}

// offline returns why nothing can be asked of the cluster, or nil if it can.
func (t *turn) offline() *outcome {
	if err := cmp.Or(t.view.Err, t.leases.Err); err != nil {
		return new(t.unreachable(err))
	}
	if t.view.Node == nil {
		return new(t.nodeMissing())
	}
	return nil
}

// unreachable is the outcome of a watch that is down. The watch itself tells when it is back.
func (t *turn) unreachable(err error) outcome {
	if apierrors.IsForbidden(err) {
		return t.waitFor(status.AccessDenied, err.Error())
	}
	o := t.waitFor(status.APIUnavailable, "the API server is out of reach")
	o.detail, o.passing = err.Error(), errors.Is(err, kube.ErrConnecting)
	return o
}

// requestFailed is the outcome of a failed request. No API error is ever final.
func (t *turn) requestFailed(err error) outcome {
	t.requestErr = err
	o := t.unreachable(err)
	o.again = t.cluster.retryPause()
	o.passing = apierrors.IsConflict(err)
	return o
}

// tend does the chores that belong to no phase.
func (t *turn) tend() error {
	if t.offline() != nil || t.booting || !t.config.valid {
		return nil
	}
	freed, next, err := t.cluster.slots.Reap(t.requests(), t.settings.Rollout.OrphanAfter)
	t.lookAgainIn(next)
	for _, orphan := range freed {
		t.cluster.swept = false
		t.log().Warn(fmt.Sprintf("freed slot %s: its holder %s is no longer a Node", orphan.Name, orphan.Holder))
	}
	if err == nil && !t.cluster.swept && t.settings.Kubernetes.PauseMachineConfigPool {
		err = t.cluster.pools.Sweep(t.requests())
		t.cluster.swept = err == nil
	}
	return errors.Join(err, t.restartOtherPlugin())
}
