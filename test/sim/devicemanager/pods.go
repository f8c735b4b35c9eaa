package devicemanager

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// Pod names a pod.
type Pod struct{ Namespace, Name, UID string }

type containerKey struct{ podUID, name string }

// Allocate admits one container's request for n devices; an error is an UnexpectedAdmissionError.
// Ask for init containers first: later containers of the pod reuse their devices.
//
// A request that the checkpoint has is answered from there, with no call to the plugin, but only
// if those devices are healthy. That is what happens to a pod after a reboot.
func (m *Manager) Allocate(pod Pod, container, resource string, n int, init bool) ([]string, *api.ContainerAllocateResponse, error) {
	return m.allocate(pod, container, resource, n, init, nil)
}

// AllocateIDs is Allocate for a test that must say which devices kubelet happens to pick.
func (m *Manager) AllocateIDs(pod Pod, container, resource string, ids []string, init bool) (*api.ContainerAllocateResponse, error) {
	_, response, err := m.allocate(pod, container, resource, len(ids), init, ids)
	return response, err
}

func (m *Manager) allocate(pod Pod, container, resource string, n int, init bool, only []string) ([]string, *api.ContainerAllocateResponse, error) {
	m.admission.Lock()
	defer m.admission.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	r, p := m.run, m.plugins[resource]
	if r == nil {
		return nil, nil, errors.New("kubelet is not running")
	}
	key := containerKey{pod.UID, container}
	if i := slices.IndexFunc(m.entries, func(e entry) bool { return e.container() == key && e.ResourceName == resource }); i >= 0 {
		return m.readmit(pod, m.entries[i], init)
	}
	m.collect(pod.UID)
	ids := m.candidates(pod, resource)
	if only != nil {
		ids = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(only, id) })
	}
	if p == nil || len(ids) < n {
		return nil, nil, fmt.Errorf("%s: %d devices requested, %d available", resource, n, len(ids))
	}
	ids = ids[:n]

	// The plugin has decided before kubelet records anything, and PodResources answers meanwhile.
	m.mu.Unlock()
	response, err := p.Allocate(r.ctx, &api.AllocateRequest{ContainerRequests: []*api.ContainerAllocateRequest{{DevicesIds: ids}}})
	m.mu.Lock()
	switch {
	case err != nil:
		return nil, nil, fmt.Errorf("%s: the plugin refused: %w", resource, err)
	case m.run != r:
		return nil, nil, errors.New("kubelet has stopped")
	case len(response.GetContainerResponses()) != 1:
		return nil, nil, fmt.Errorf("%s: the plugin answered for %d containers", resource, len(response.GetContainerResponses()))
	}
	answer := response.GetContainerResponses()[0]
	e := entry{PodUID: pod.UID, ContainerName: container, ResourceName: resource, DeviceIDs: map[int64][]string{}}
	if e.AllocResp, err = proto.Marshal(answer); err != nil {
		return nil, nil, err
	}
	for _, id := range ids {
		numa := m.devices[resource][id].numa
		e.DeviceIDs[numa] = append(e.DeviceIDs[numa], id)
	}
	m.entries = append(m.entries, e)
	return ids, answer, errors.Join(m.activate(pod, key, init), m.writeCheckpoint())
}

func (m *Manager) readmit(pod Pod, e entry, init bool) ([]string, *api.ContainerAllocateResponse, error) {
	for _, id := range e.ids() {
		if !m.devices[e.ResourceName][id].healthy {
			return nil, nil, fmt.Errorf("%s: device %s, which the pod had before, is not healthy", e.ResourceName, id)
		}
	}
	answer := &api.ContainerAllocateResponse{}
	return e.ids(), answer, errors.Join(proto.Unmarshal(e.AllocResp, answer), m.activate(pod, e.container(), init))
}

// candidates returns what the pod's init containers have left, and then the free healthy devices.
func (m *Manager) candidates(pod Pod, resource string) []string {
	taken, reusable := map[string]bool{}, map[string]bool{}
	for _, e := range m.entries {
		if e.ResourceName != resource {
			continue
		}
		for _, id := range e.ids() {
			taken[id] = true
			reusable[id] = e.PodUID == pod.UID && m.inits[e.container()]
		}
	}
	var reused, free []string
	for _, id := range m.healthy(resource) {
		if reusable[id] {
			reused = append(reused, id)
		} else if !taken[id] {
			free = append(free, id)
		}
	}
	return append(reused, free...)
}

// collect forgets the devices of pods that are not active. The checkpoint keeps them until it is next written.
func (m *Manager) collect(admitting string) {
	m.entries = slices.DeleteFunc(m.entries, func(e entry) bool {
		_, active := m.pods[e.PodUID]
		return !active && e.PodUID != admitting
	})
}

func (m *Manager) activate(pod Pod, container containerKey, init bool) error {
	m.pods[pod.UID], m.inits[container] = pod, init
	return errors.Join(os.MkdirAll(m.podFolder(pod), 0o750), os.MkdirAll(m.logFolder(pod), 0o755))
}

// Finish is a pod that has run to its end and still exists: its devices are free, and its folders stay.
func (m *Manager) Finish(pod Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pods, pod.UID)
	m.collect("")
}

// Free is a pod that is gone. As with kubelet, the checkpoint still names it.
func (m *Manager) Free(pod Pod) {
	m.Finish(pod)
	// Both are empty, or were never made.
	os.Remove(m.podFolder(pod))
	os.Remove(m.logFolder(pod))
}

func (m *Manager) podFolder(pod Pod) string {
	return m.underKubeletRoot(filepath.Join("pods", pod.UID))
}

func (m *Manager) logFolder(pod Pod) string {
	return filepath.Join(m.opts.Root, "/var/log/pods", pod.Namespace+"_"+pod.Name+"_"+pod.UID)
}
