// Package kubelet plays a kubelet against a real API server, with a node's identity. It runs no containers.
package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// All times are real, as the control plane's are.
const (
	defaultHeartbeat = 10 * time.Second
	// lookEvery is how often Allocatable is asked. Only a change costs a request.
	lookEvery   = 100 * time.Millisecond
	retryAfter  = 200 * time.Millisecond
	callTimeout = 10 * time.Second
)

// Options describe one node. The callbacks are optional, and may run at the same time as each other.
type Options struct {
	Name       string
	Kubeconfig []byte            // with the node's identity
	Labels     map[string]string // set when the Node is created
	Heartbeat  time.Duration     // of the Node's Lease, 10 s by default; an unchanged status is sent every third time
	// Allocatable returns the extended resources on offer. One that is dropped is reported as 0.
	Allocatable func() map[string]int64
	// Admit starts a pod: once for each pod and boot ID. An error fails the pod for good.
	Admit func(*corev1.Pod) error
	// Stop stops a pod that was admitted and is now terminating, finished or gone. That may have been in an
	// earlier boot, since its devices stay allocated. The pod stays Terminating until it returns.
	Stop func(*corev1.Pod)
}

// Kubelet is one node's kubelet. Its methods are safe for concurrent use, but not from the callbacks.
type Kubelet struct {
	opts   Options
	core   coreclient.CoreV1Interface
	leases coordinationclient.LeaseInterface

	lifecycle sync.Mutex
	stop      context.CancelFunc // nil while stopped
	loops     sync.WaitGroup
	bootID    string
	admitted  map[string]*corev1.Pod // by UID; it outlasts a reboot
	running   map[string]bool        // by UID; it outlasts a restart, but not a reboot

	mu       sync.Mutex
	notReady bool
	err      error
}

// New returns a stopped kubelet.
func New(opts Options) (*Kubelet, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(opts.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("kubelet of %s: %w", opts.Name, err)
	}
	config.UserAgent, config.QPS = "kubelet", -1
	config.ContentType = "application/vnd.kubernetes.protobuf"
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	core, err := coreclient.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	coordination, err := coordinationclient.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, err
	}
	opts.Heartbeat = cmp.Or(opts.Heartbeat, defaultHeartbeat)
	return &Kubelet{opts: opts, core: core, leases: coordination.Leases(corev1.NamespaceNodeLease), admitted: map[string]*corev1.Pod{}}, nil
}

// Start returns at once; a kubelet that is running is restarted. In the background it registers the Node, unless that
// exists, and keeps trying through any outage. A new bootID is a reboot: the pods are admitted again.
// As with a real kubelet, a Node that is deleted later stays so until the next Start.
func (k *Kubelet) Start(bootID string) {
	k.lifecycle.Lock()
	defer k.lifecycle.Unlock()
	k.halt()
	if k.running == nil || bootID != k.bootID {
		k.bootID, k.running = bootID, map[string]bool{}
	}
	k.launch()
}

// Restart registers a deleted Node again. It leaves a stopped kubelet stopped, so it is safe while the machine reboots.
func (k *Kubelet) Restart() {
	k.lifecycle.Lock()
	defer k.lifecycle.Unlock()
	if k.stop != nil {
		k.halt()
		k.launch()
	}
}

func (k *Kubelet) launch() {
	ctx, stop := context.WithCancel(context.Background())
	k.stop = stop
	k.loops.Go(func() {
		if k.register(ctx) {
			k.loops.Go(func() { k.runPods(ctx) })
			k.heartbeat(ctx)
		}
	})
}

// Stop goes silent without telling the API server, and returns once no callback runs. Pods are not stopped.
func (k *Kubelet) Stop() {
	k.lifecycle.Lock()
	defer k.lifecycle.Unlock()
	k.halt()
}

func (k *Kubelet) halt() {
	if k.stop != nil {
		k.stop()
		k.loops.Wait()
		k.stop = nil
	}
}

// SetReady sets what the kubelet reports as Ready. It starts out true.
func (k *Kubelet) SetReady(ready bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.notReady = !ready
}

// LastError returns the latest failure of a request, to explain a test that waited in vain.
func (k *Kubelet) LastError() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.err
}

// call runs one request under a deadline, and reports whether it succeeded.
func (k *Kubelet) call(ctx context.Context, request func(context.Context) error) bool {
	bounded, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := request(bounded)
	if err != nil && ctx.Err() == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.err = err
	}
	return err == nil
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
