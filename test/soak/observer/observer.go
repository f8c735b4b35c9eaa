// Package observer judges a pool of simulated nodes by what the API server and the machines show.
// It shares no code with the daemon, and believes nothing that the daemon says about itself.
package observer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	leaseclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/sriovd/sriovd/test/sim"
)

// AdminAnnotation must get a new value in each write by which a test cordons or uncordons.
// The API does not record who lifted a cordon, so every other such write counts as sriovd's.
const AdminAnnotation = "observer.sriovd.io/admin"

// Promise is one that the observer watches.
type Promise string

// The promises.
const (
	Budget       Promise = "Budget"
	InUse        Promise = "InUse"
	Ownership    Promise = "Ownership"
	NoRebootLoop Promise = "NoRebootLoop"
)

// Violation is a broken promise.
type Violation struct {
	Promise Promise
	What    string
}

func (v Violation) String() string { return string(v.Promise) + ": " + v.What }

// Options say what to watch.
type Options struct {
	Client          kubernetes.Interface
	Namespace, Pool string
	MaxUnavailable  int
	// Machines are by the names of their Nodes.
	Machines map[string]*sim.Machine
	// Sysctls are those that configs set.
	Sysctls []string
	// The rest is someone else's, on every machine. PFs go by PCI address.
	ForeignArguments, ForeignSysctls, ForeignPFs []string
}

// Observer watches one pool. Its methods are safe for concurrent use.
type Observer struct {
	opts     Options
	ctx      context.Context
	leases   leaseclient.LeaseInterface
	machines map[string]*machine
	watches  sync.WaitGroup

	mu         sync.Mutex
	history    []event
	violations []Violation
	err        error
}

// Start begins to watch a pool that is at rest: no slot is held, and no node is cordoned. ctx bounds the Observer.
func Start(ctx context.Context, opts Options) (*Observer, error) {
	o := &Observer{opts: opts, ctx: ctx, leases: opts.Client.CoordinationV1().Leases(opts.Namespace), machines: map[string]*machine{}}
	for name, m := range opts.Machines {
		o.machines[name] = newMachine(o, name, m)
	}
	now, err := o.now()
	if err != nil {
		return nil, err
	}
	for _, open := range []cache.WatchFuncWithContext{o.leases.Watch, opts.Client.CoreV1().Nodes().Watch} {
		watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now, &cache.ListWatch{WatchFuncWithContext: open})
		if err != nil {
			return nil, err
		}
		o.watches.Go(func() { o.follow(watcher) })
	}
	return o, nil
}

// Finish stops watching, and returns what went wrong. An error means that the Observer may have missed something.
func (o *Observer) Finish() ([]Violation, error) {
	for _, m := range o.machines {
		m.finish()
	}
	// A watch has delivered everything once it delivers this.
	end, nodes := metav1.ObjectMeta{Name: o.endName()}, o.opts.Client.CoreV1().Nodes()
	_, leaseErr := o.leases.Create(o.ctx, &coordinationv1.Lease{ObjectMeta: end}, metav1.CreateOptions{})
	_, nodeErr := nodes.Create(o.ctx, &corev1.Node{ObjectMeta: end}, metav1.CreateOptions{})
	if err := errors.Join(leaseErr, nodeErr); err != nil {
		return nil, err
	}
	o.watches.Wait()
	o.blind(errors.Join(o.leases.Delete(o.ctx, end.Name, metav1.DeleteOptions{}), nodes.Delete(o.ctx, end.Name, metav1.DeleteOptions{})))

	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Concat(o.violations, replay(o.history, o.opts.MaxUnavailable)), o.err
}

func (o *Observer) endName() string { return o.opts.Pool + ".end" }

func (o *Observer) follow(watcher watch.Interface) {
	defer watcher.Stop()
	for seen := range watcher.ResultChan() {
		meta, ok := seen.Object.(metav1.Object)
		if !ok {
			break
		}
		if meta.GetName() == o.endName() {
			return
		}
		if e, ours := o.translate(seen); ours {
			o.record(meta.GetResourceVersion(), e)
		}
	}
	o.blind(errors.New("a watch ended early"))
}

// now returns etcd's revision, which puts Nodes, Leases and the machines' events in one order.
func (o *Observer) now() (string, error) {
	list, err := o.leases.List(o.ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + o.endName()})
	if err != nil {
		return "", err
	}
	return list.ResourceVersion, nil
}

func (o *Observer) recordNow(e event) {
	if now, err := o.now(); err != nil {
		o.blind(err)
	} else {
		o.record(now, e)
	}
}

func (o *Observer) record(revision string, e event) {
	var err error
	e.revision, err = strconv.ParseInt(revision, 10, 64)
	o.blind(err)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.history = append(o.history, e)
}

func (o *Observer) blind(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.err = errors.Join(o.err, err)
}

func (o *Observer) report(promise Promise, format string, args ...any) {
	v := Violation{promise, fmt.Sprintf(format, args...)}
	o.mu.Lock()
	defer o.mu.Unlock()
	if !slices.Contains(o.violations, v) {
		o.violations = append(o.violations, v)
	}
}
