// Package deviceplugin offers VFs to kubelet, and asks kubelet who holds them.
//
// Multus, sriov-cni and DPDK applications see what sriov-network-device-plugin would show them.
package deviceplugin

import (
	"slices"

	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// ID names a device to kubelet. A VF's is its PCI address, in full and in lower case.
type ID string

// Device is one VF on offer.
type Device struct {
	ID        ID
	Resource  string // such as "example.com/fronthaul"
	Healthy   bool
	NUMA      *int // nil or negative: no topology hint
	VFIOGroup *int // nil: not bound to vfio-pci
	RDMA      *RDMA
	VhostNet  bool
}

// RDMA is the RDMA device that goes to a VF's pod.
type RDMA struct {
	Name    string   // such as "mlx5_2"
	Devices []string // paths under /dev/infiniband
}

func (d Device) equal(o Device) bool {
	return d.ID == o.ID && d.Resource == o.Resource && d.Healthy == o.Healthy && d.VhostNet == o.VhostNet &&
		sameInt(d.NUMA, o.NUMA) && sameInt(d.VFIOGroup, o.VFIOGroup) && d.RDMA.equal(o.RDMA)
}

func (r *RDMA) equal(o *RDMA) bool {
	if r == nil || o == nil {
		return r == o
	}
	return r.Name == o.Name && slices.Equal(r.Devices, o.Devices)
}

func sameInt(a, b *int) bool {
	if a == nil || b == nil {
		return a == b
	}
	return *a == *b
}

// clone shares no memory with d, which stays the caller's.
func (d Device) clone() Device {
	if d.NUMA != nil {
		d.NUMA = new(*d.NUMA)
	}
	if d.VFIOGroup != nil {
		d.VFIOGroup = new(*d.VFIOGroup)
	}
	if d.RDMA != nil {
		d.RDMA = &RDMA{Name: d.RDMA.Name, Devices: slices.Clone(d.RDMA.Devices)}
	}
	return d
}

// listing is a device as kubelet is told of it.
type listing struct {
	id      ID
	healthy bool
	numa    int // negative: none
}

func (l listing) message() *api.Device {
	device := &api.Device{ID: string(l.id), Health: api.Unhealthy}
	if l.healthy {
		device.Health = api.Healthy
	}
	if l.numa >= 0 {
		device.Topology = &api.TopologyInfo{Nodes: []*api.NUMANode{{ID: int64(l.numa)}}}
	}
	return device
}
