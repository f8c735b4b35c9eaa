package node

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/sriovd/sriovd/systemd"
	"github.com/sriovd/sriovd/test/cluster"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/devicemanager"
	"github.com/sriovd/sriovd/test/sim/kubelet"
)

// DevicesAnnotation on a pod names the VFs, by PCI address and joined by commas, that kubelet is to pick for it.
const DevicesAnnotation = "sim.sriovd.io/devices"

// admitPatience is how long a pod waits for the device plugin. A real kubelet does not wait at all.
const admitPatience = 10 * time.Second

// agent joins a kubelet, its device manager and the machine.
type agent struct {
	node    *Node
	api     *kubelet.Kubelet
	devices *devicemanager.Manager

	mu    sync.Mutex
	state systemd.KubeletState
}

func newAgent(n *Node) (*agent, error) {
	kubeconfig, err := n.opts.Cluster.NodeKubeconfig(n.Name, cluster.KubeconfigOptions{})
	if err != nil {
		return nil, err
	}
	a := &agent{node: n, devices: devicemanager.New(devicemanager.Options{Root: n.Root})}
	a.api, err = kubelet.New(kubelet.Options{
		Name: n.Name, Kubeconfig: kubeconfig, Labels: n.opts.Labels, Allocatable: a.allocatable, Admit: a.admit, Stop: a.free,
	})
	return a, err
}

// RestartKubelet leaves the pods running, and registers the Node again if it was deleted.
func (n *Node) RestartKubelet() {
	n.kubelet.stop()
	n.kubelet.start()
}

// Kubelet returns the node's kubelet, as the API server sees it.
func (n *Node) Kubelet() *kubelet.Kubelet { return n.kubelet.api }

// Devices returns kubelet's device manager.
func (n *Node) Devices() *devicemanager.Manager { return n.kubelet.devices }

func (a *agent) set(state systemd.KubeletState) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state = state
}

func (a *agent) unit() systemd.KubeletState {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

func (a *agent) start() {
	a.set(systemd.KubeletState{Started: true, Running: true})
	if err := a.devices.Start(); err != nil {
		a.node.log.Error("kubelet: " + err.Error())
	}
	a.api.Start(a.node.Machine.BootID())
}

func (a *agent) stop() {
	a.set(systemd.KubeletState{Started: true})
	a.api.Stop()
	a.devices.Stop()
}

func (a *agent) powerOff() {
	a.stop()
	a.set(systemd.KubeletState{})
}

func (a *agent) allocatable() map[string]int64 {
	all := map[string]int64{}
	for resource, count := range a.devices.Allocatable() {
		all[resource] = int64(count)
	}
	return all
}

func key(pod *corev1.Pod) devicemanager.Pod {
	return devicemanager.Pod{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}
}

func (a *agent) admit(pod *corev1.Pod) error {
	for i, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		init := i < len(pod.Spec.InitContainers)
		for resource, count := range container.Resources.Limits {
			if !strings.Contains(string(resource), "/") {
				continue
			}
			ids, err := a.allocate(pod, container.Name, string(resource), int(count.Value()), init)
			if err == nil && !init {
				err = a.hold(pod, ids)
			}
			if err != nil {
				a.free(pod)
				return err
			}
		}
	}
	return nil
}

func (a *agent) allocate(pod *corev1.Pod, container, resource string, count int, init bool) (ids []string, err error) {
	for deadline := time.Now().Add(admitPatience); ; time.Sleep(10 * time.Millisecond) {
		if picked := pod.Annotations[DevicesAnnotation]; picked != "" {
			ids = strings.Split(picked, ",")
			_, err = a.devices.AllocateIDs(key(pod), container, resource, ids, init)
		} else {
			ids, _, err = a.devices.Allocate(key(pod), container, resource, count, init)
		}
		if err == nil || time.Now().After(deadline) || !a.unit().Running {
			return ids, err
		}
	}
}

func (a *agent) hold(pod *corev1.Pod, ids []string) error {
	held := 0
	for _, pf := range a.node.Machine.PFs() {
		for index, vf := range pf.VFs {
			if !slices.Contains(ids, vf.Address) {
				continue
			}
			if err := a.node.Machine.HoldVF(pf.Address, index, sim.Holder{Pod: string(pod.UID), Process: pod.Name}); err != nil {
				return err
			}
			held++
		}
	}
	if held < len(ids) {
		return fmt.Errorf("kubelet was offered %v, but not all of them exist", ids)
	}
	return nil
}

func (a *agent) free(pod *corev1.Pod) {
	a.node.Machine.ReleasePod(string(pod.UID))
	a.devices.Free(key(pod))
}
