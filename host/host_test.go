package host_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/clock"

	"github.com/sriovd/sriovd/host"
	"github.com/sriovd/sriovd/host/change"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/test/sim"
)

const (
	first  = "0000:01:00.0"
	second = "0000:02:00.0"
)

var _ host.Kernel = kernel.Linux{}

// hurried skips short pauses, and leaves deadlines alone.
type hurried struct{ clock.RealClock }

func (c hurried) NewTimer(d time.Duration) clock.Timer {
	if d < time.Second {
		d = 0
	}
	return c.RealClock.NewTimer(d)
}

func newHost(k host.Kernel) *host.Host { return host.New(k, hurried{}, slog.New(slog.DiscardHandler)) }

func machine(model sim.Model) (*sim.Machine, *host.Host) {
	m := sim.New(sim.Config{Cards: sim.Cards(model, 2)})
	return m, newHost(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func apply(t *testing.T, h *host.Host, pfs ...change.PF) error {
	return h.Apply(t.Context(), change.Set{PFs: pfs}, nil)
}

func observe(t *testing.T, h *host.Host) inventory.Inventory {
	t.Helper()
	inv, err := h.Observe(t.Context(), host.Query{})
	must(t, err)
	return inv
}

func says(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want it to say %q", err, part)
		}
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain")
		}
	}
}

func mac(series, index int) inventory.MAC {
	return inventory.MAC(fmt.Sprintf("02:00:00:00:%02x:%02x", series, index))
}

// mixed asks for VFs with a MAC and an MTU, the last of them on vfio-pci.
func mixed(count, series, mtu int) change.PF {
	pf := change.PF{Address: first, Up: new(true), MTU: &mtu, NumVFs: &count}
	for index := range count {
		attrs := inventory.VFAttrs{MAC: new(mac(series, index)), MTU: &mtu, VLAN: new(100 + series)}
		pf.VFs = append(pf.VFs, change.VF{Index: index, Driver: new(inventory.KernelDriver), VFAttrs: attrs})
	}
	pf.VFs[count-1].Driver = new(inventory.VFIO)
	return pf
}

func oneVF(index int, attrs inventory.VFAttrs) change.PF {
	return change.PF{Address: first, VFs: []change.VF{{Index: index, VFAttrs: attrs}}}
}

// reached compares the machine's own truth with what mixed asked for.
func reached(t *testing.T, m *sim.Machine, want change.PF) {
	t.Helper()
	got := m.PF(first)
	if len(got.VFs) != len(want.VFs) || got.MTU != *want.MTU || !got.Up || !got.Autoprobe || got.Switchdev != (want.Eswitch != nil) {
		t.Fatalf("PF is %+v", got)
	}
	for i, vf := range got.VFs {
		asked := want.VFs[i]
		bound := vf.LinkMAC == string(*asked.MAC) && vf.MTU == *asked.MTU && vf.Override == ""
		if *asked.Driver == inventory.VFIO {
			bound = vf.Driver == "vfio-pci"
		}
		if !bound || vf.MAC != string(*asked.MAC) || vf.VLAN.ID != *asked.VLAN {
			t.Fatalf("VF is %+v", vf)
		}
	}
}
