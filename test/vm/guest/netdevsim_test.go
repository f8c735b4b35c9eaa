//go:build vm

// Package guest holds tests that package e2e builds, and runs inside the VM.
package guest

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/internal/tunable"
)

const (
	device = "netdevsim/netdevsim1"
	links  = "/sys/bus/netdevsim/devices/netdevsim1/net"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, command string, parts ...string) {
	t.Helper()
	out, err := exec.Command("sh", "-c", command).CombinedOutput()
	for _, part := range parts {
		if err != nil || !strings.Contains(strings.Join(strings.Fields(string(out)), " "), part) {
			t.Errorf("%s: %v, and no %q in:\n%s", command, err, part, out)
		}
	}
}

func set(t *testing.T, want map[string]string) {
	t.Helper()
	must(t, exec.Command("udevadm", "settle").Run())
	names, err := os.ReadDir(links)
	must(t, err)
	d := tunable.Device{Ctx: t.Context(), Kernel: kernel.Linux{}, Shared: &sync.Mutex{}, PF: &inventory.PF{PCI: device}, Link: names[0].Name()}
	must(t, tunable.Set(d, inventory.TunablesOf(want), func(inventory.Tunables) error { return nil }))
}

func TestEswitch(t *testing.T) {
	for _, c := range []struct {
		on   bool
		mode string
	}{{true, "switchdev"}, {false, "legacy"}} {
		must(t, kernel.Linux{}.SetSwitchdev(device, c.on))
		expect(t, "devlink dev eswitch show "+device, "mode "+c.mode)
		if on, err := (kernel.Linux{}).Switchdev(device); err != nil || on != c.on {
			t.Errorf("in %s mode: %t, %v", c.mode, on, err)
		}
	}
}

func TestDriverInitParametersAndTheirReload(t *testing.T) {
	const show = "devlink dev param show " + device + " name "
	set(t, map[string]string{"devlink.max_macs": "70000", "devlink.test1": "false"})
	expect(t, show+"max_macs", "cmode driverinit value 70000")
	expect(t, show+"test1", "cmode driverinit value false")
	expect(t, "devlink -s dev show "+device, "driver_reinit: unspecified 1")
	set(t, map[string]string{"devlink.max_macs": "70000", "devlink.test1": "true"})
	expect(t, show+"test1", "cmode driverinit value true")
}

func TestFEC(t *testing.T) {
	// A new link shows None, which counts as off already.
	for _, c := range []struct{ mode, shown string }{{"off", "None"}, {"rs", "RS"}, {"baser", "BaseR"}, {"off", "Off"}, {"auto", "Auto"}} {
		set(t, map[string]string{"ethtool.fec": c.mode})
		expect(t, "ethtool --show-fec $(ls "+links+")", "Configured FEC encodings: "+c.shown)
	}
}
