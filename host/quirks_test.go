package host_test

import (
	"log/slog"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/utils/clock"

	"github.com/sriovd/sriovd/host"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/test/sim"
)

// resetting is a machine whose VF 1 is left out of its PF's reply, as ice does during a reset.
type resetting struct{ *sim.Machine }

func (r resetting) VFs(index int) ([]kernel.VF, error) {
	vfs, err := r.Machine.VFs(index)
	return slices.DeleteFunc(vfs, func(vf kernel.VF) bool { return vf.Index == 1 }), err
}

func TestAVFThatTheKernelLeavesOutIsUnknownAndShiftsNoOther(t *testing.T) {
	m, _ := machine(sim.ICE)
	m.CreateVFs(first, 3)
	must(t, m.EditVF(first, 2, func(vf *kernel.VF) { vf.VLAN.ID = 22 }))
	vfs := observe(t, host.New(resetting{m}, clock.RealClock{}, slog.New(slog.DiscardHandler))).PFs[0].VFs
	if vfs[1].VLAN != nil || vfs[2].VLAN == nil || *vfs[2].VLAN != 22 {
		t.Errorf("got %+v", vfs)
	}
}

// takenWhileBusy is a machine whose driver puts off a change of trust, while a pod takes the VF.
type takenWhileBusy struct{ *sim.Machine }

func (m takenWhileBusy) SetVFTrust(_, vf int, _ bool) error {
	if err := m.HoldVF(first, vf, sim.Holder{Pod: "a/b"}); err != nil {
		return err
	}
	return syscall.EAGAIN
}

func TestPromiseInUseAVFTakenDuringAWaitGetsNoFurtherSetting(t *testing.T) {
	m, _ := machine(sim.ICE)
	m.CreateVFs(first, 1)
	h := host.New(takenWhileBusy{m}, clock.RealClock{}, slog.New(slog.DiscardHandler))
	is(t, apply(t, h, oneVF(0, inventory.VFAttrs{Trust: new(true), VLAN: new(7)})), host.ErrInUse)
	if vlan := m.PF(first).VFs[0].VLAN.ID; vlan != 0 {
		t.Errorf("the pod's VF got VLAN %d", vlan)
	}
}

// onUIO is a machine that shows its vfio VFs and their holders as those of uio_pci_generic.
type onUIO struct{ *sim.Machine }

func (u onUIO) Readlink(name string) (string, error) {
	target, err := u.Machine.Readlink(name)
	if strings.HasPrefix(target, "/dev/vfio/") {
		return "/dev/uio0", nil
	}
	return strings.Replace(target, "vfio-pci", "uio_pci_generic", 1), err
}

func (u onUIO) ReadDir(name string) ([]string, error) {
	if strings.HasSuffix(name, "/uio") {
		return []string{"uio0"}, nil
	}
	return u.Machine.ReadDir(name)
}

func TestPromiseInUseAProcessThatHoldsAVFThroughUIOIsFound(t *testing.T) {
	m, h := machine(sim.IGB)
	must(t, apply(t, h, mixed(2, 1, 1500)))
	h = host.New(onUIO{m}, clock.RealClock{}, slog.New(slog.DiscardHandler))
	if vf := observe(t, h).PFs[0].VFs[1]; vf.Driver != "uio_pci_generic" || vf.InUse {
		t.Errorf("idle: %+v", vf)
	}
	must(t, m.HoldVF(first, 1, sim.Holder{Process: "testpmd"}))
	if vf := observe(t, h).PFs[0].VFs[1]; !vf.InUse || !strings.Contains(vf.Holder, "testpmd") {
		t.Errorf("held: %+v", vf)
	}
}
