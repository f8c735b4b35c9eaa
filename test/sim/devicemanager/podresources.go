package devicemanager

import (
	"context"

	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

type podLister struct {
	podresources.UnimplementedPodResourcesListerServer
	manager *Manager
}

// List has no UIDs and no ordinary init containers, and names a resource once for each NUMA node.
func (l *podLister) List(context.Context, *podresources.ListPodResourcesRequest) (*podresources.ListPodResourcesResponse, error) {
	m := l.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	response := &podresources.ListPodResourcesResponse{}
	for uid, pod := range m.pods {
		listed := &podresources.PodResources{Namespace: pod.Namespace, Name: pod.Name}
		containers := map[string]*podresources.ContainerResources{}
		for _, e := range m.entries {
			if e.PodUID != uid || m.inits[e.container()] {
				continue
			}
			container := containers[e.ContainerName]
			if container == nil {
				container = &podresources.ContainerResources{Name: e.ContainerName}
				containers[e.ContainerName] = container
				listed.Containers = append(listed.Containers, container)
			}
			for numa, ids := range e.DeviceIDs {
				container.Devices = append(container.Devices, containerDevices(e.ResourceName, numa, ids...))
			}
		}
		response.PodResources = append(response.PodResources, listed)
	}
	return response, nil
}

// GetAllocatableResources lists the healthy devices, in use or not.
func (l *podLister) GetAllocatableResources(context.Context, *podresources.AllocatableResourcesRequest) (*podresources.AllocatableResourcesResponse, error) {
	m := l.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	response := &podresources.AllocatableResourcesResponse{}
	for resource, devices := range m.devices {
		for _, id := range m.healthy(resource) {
			response.Devices = append(response.Devices, containerDevices(resource, devices[id].numa, id))
		}
	}
	return response, nil
}

func containerDevices(resource string, numa int64, ids ...string) *podresources.ContainerDevices {
	devices := &podresources.ContainerDevices{ResourceName: resource, DeviceIds: ids}
	if numa >= 0 {
		devices.Topology = &podresources.TopologyInfo{Nodes: []*podresources.NUMANode{{ID: numa}}}
	}
	return devices
}
