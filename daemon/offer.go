package daemon

import (
	"context"
	"maps"
	"slices"

	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/kube/deviceplugin"
)

// plugin is the built-in device plugin. It runs from the first offer on.
type plugin struct {
	server *deviceplugin.Server
	cancel context.CancelFunc
	// addresses remembers where each offered VF was, so that one that is gone can be called unhealthy.
	addresses map[vfPlace]inventory.VFAddress
	withdrawn map[inventory.VFAddress]bool
}

type vfPlace struct {
	pf    inventory.PFAddress
	index int
}

func (p *plugin) stop() {
	if p.server != nil {
		p.cancel()
		<-p.server.Done()
		p.server = nil
	}
}

func (p *plugin) recent() []deviceplugin.ID {
	if p.server == nil {
		return nil
	}
	return p.server.Recent()
}

func (p *plugin) resources() []deviceplugin.ResourceStatus {
	if p.server == nil {
		return nil
	}
	return p.server.Status()
}

// withdraw keeps the disturbed VFs from new pods, from the end of this turn for as long as turns ask for it.
// It reports whether that was so already when this turn asked who holds them.
func (t *turn) withdraw(steps plan.Steps) (already bool) {
	already = true
	for _, vf := range steps.Disturbed() {
		t.withdrawn[vf.PCI] = true
		already = already && t.plugin.withdrawn[vf.PCI]
	}
	return already
}

// offer tells kubelet which VFs there are.
func (t *turn) offer(o outcome) {
	p := &t.plugin
	if t.inventory == nil {
		return
	}
	if o.atOnce {
		maps.Copy(t.withdrawn, p.withdrawn)
	}
	before := p.withdrawn
	p.withdrawn = t.withdrawn
	if !t.settings.DevicePlugin.Builtin {
		p.stop()
		return
	}
	devices := t.devices()
	if p.server == nil && len(devices) > 0 {
		ctx, cancel := context.WithCancel(t.life)
		p.server, p.cancel = deviceplugin.Start(ctx, deviceplugin.Options{Root: t.Root, Log: t.Log, Clock: t.Clock, Changed: t.wake}), cancel
	}
	if p.server != nil {
		// No VF is on offer for a moment that was not before, or is not to be after.
		p.server.Withdraw(append(deviceIDs(before), deviceIDs(p.withdrawn)...))
		p.server.Offer(devices)
		p.server.Withdraw(deviceIDs(p.withdrawn))
	}
}

func deviceIDs(vfs map[inventory.VFAddress]bool) []deviceplugin.ID {
	var ids []deviceplugin.ID
	for address := range vfs {
		ids = append(ids, deviceplugin.ID(address))
	}
	return ids
}

func (t *turn) devices() []deviceplugin.Device {
	var devices []deviceplugin.Device
	state, addresses := t.inForce(), map[vfPlace]inventory.VFAddress{}
	for _, address := range state.Addresses() {
		pf, wanted := t.inventory.PF(address), state.PFs[address].VFs
		for _, index := range slices.Sorted(maps.Keys(wanted)) {
			want, place := wanted[index], vfPlace{address, index}
			switch last, known := t.plugin.addresses[place]; {
			case want.Offer == nil || want.ForHost:
			case pf != nil && index < len(pf.VFs):
				addresses[place] = pf.VFs[index].PCI
				devices = append(devices, device(pf, &pf.VFs[index], want))
			case known:
				addresses[place] = last
				devices = append(devices, deviceplugin.Device{ID: deviceplugin.ID(last), Resource: want.Offer.Resource})
			}
		}
	}
	t.plugin.addresses = addresses
	return devices
}

func device(pf *inventory.PF, vf *inventory.VF, want plan.VF) deviceplugin.Device {
	onVFIO := vf.Driver == string(inventory.VFIO)
	d := deviceplugin.Device{ID: deviceplugin.ID(vf.PCI), Resource: want.Offer.Resource, VhostNet: want.Offer.VhostNet}
	d.Healthy = pf.Usable() && vf.Driver != "" && !vf.HeldByHost && (vf.InUse || !vf.HostUse) &&
		(want.Driver == nil || onVFIO == (*want.Driver == inventory.VFIO)) && (!onVFIO || vf.IOMMUGroup != nil)
	if !want.Offer.ExcludeTopology {
		d.NUMA = vf.NUMANode
	}
	if onVFIO {
		d.VFIOGroup = vf.IOMMUGroup
	}
	if want.Offer.RDMA && vf.RDMA != nil {
		d.RDMA = &deviceplugin.RDMA{Name: vf.RDMA.Name, Devices: vf.RDMA.Devices}
	} else if want.Offer.RDMA && !vf.InUse {
		d.Healthy = false // in use, its RDMA device may be in the pod's namespace
	}
	return d
}
