package contract

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/sriovd/sriovd/host"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/test/sim"
)

var realKernel = flag.Bool("real-kernel", false, "run on this machine's kernel, which must be the test VM's")

const (
	pf      = "0000:01:00.0"
	devices = "/sys/bus/pci/devices/"
	pfDir   = devices + pf + "/"
	numVFs  = pfDir + "sriov_numvfs"
	probe   = "/sys/bus/pci/drivers_probe"
	pfCount = 4
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *realKernel {
		if err := checkTestVM(kernel.Linux{}); err != nil {
			fmt.Fprintln(os.Stderr, "-real-kernel is only for the test VM:", err)
			os.Exit(2)
		}
	}
	os.Exit(m.Run())
}

// others are what the seam cannot do, since sriovd never does it.
type others interface {
	moveToNamespace(t *testing.T, index int, link string) (namespace string)
	openVFIO(t *testing.T, index int, address, group string) (release func(), err error)
	// awaitBlocked returns once that many calls would have returned, were they not blocked.
	awaitBlocked(t *testing.T, calls int)
}

// rig is a machine with four igb PFs that are up and have no VFs.
type rig struct {
	host.Kernel
	others
	t *testing.T
}

func newRig(t *testing.T) rig {
	r := rig{kernel.Linux{}, vm{}, t}
	if !*realKernel {
		m := sim.New(sim.Config{Cards: sim.Cards(sim.IGB, pfCount)})
		r = rig{m, simulated{m}, t}
	}
	r.reset()
	return r
}

func pfAddress(number int) string { return fmt.Sprintf("0000:%02x:00.0", number+1) }

// reset starts no program that it can do without, since each takes long in the VM.
func (r rig) reset() {
	for _, module := range []string{"igb", "igbvf", "vfio_pci"} {
		if !r.Exists("/sys/module/" + module) {
			r.modprobe(module)
		}
	}
	for number := range pfCount {
		r.write(devices+pfAddress(number)+"/sriov_numvfs", "0")
		r.write(devices+pfAddress(number)+"/sriov_drivers_autoprobe", "1")
	}
	for _, link := range r.links() {
		if r.Exists(devices + link.Device + "/sriov_numvfs") {
			r.must(errors.Join(r.SetLinkMTU(link.Index, 1500), r.SetLinkUp(link.Index, true)))
		}
	}
}

func (r rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) refuses(what string, got, want error) {
	r.t.Helper()
	if !errors.Is(got, want) {
		r.t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (r rig) modprobe(args ...string) {
	r.t.Helper()
	_, err := r.Run(context.Background(), "modprobe", args...)
	r.must(err)
}

func (r rig) write(path, value string) {
	r.t.Helper()
	r.must(r.WriteAttr(path, value))
}

func (r rig) read(path string) string {
	r.t.Helper()
	data, err := r.ReadFile(path)
	r.must(err)
	return strings.TrimSpace(string(data))
}

func (r rig) target(link string) string {
	if target, err := r.Readlink(link); err == nil {
		return path.Base(target)
	}
	return ""
}

func (r rig) vf(index int) string { return r.target(fmt.Sprint(pfDir, "virtfn", index)) }

func (r rig) driver(address string) string { return r.target(devices + address + "/driver") }

// links returns every link, once udev has named it.
func (r rig) links() []kernel.Link {
	r.t.Helper()
	_, err := r.Run(context.Background(), "udevadm", "settle")
	r.must(err)
	links, err := r.Links()
	r.must(err)
	return links
}

func (r rig) link(address string) kernel.Link {
	r.t.Helper()
	for _, link := range r.links() {
		if link.Device == address {
			return link
		}
	}
	r.t.Fatalf("%s has no link", address)
	return kernel.Link{}
}

func (r rig) attributes(index int) kernel.VF {
	r.t.Helper()
	vfs, err := r.VFs(r.link(pf).Index)
	r.must(err)
	if index >= len(vfs) {
		r.t.Fatalf("the PF tells of %d VFs, and not of VF %d", len(vfs), index)
	}
	return vfs[index]
}

func (r rig) bindVFIO(address string) {
	r.t.Helper()
	r.write(devices+address+"/driver/unbind", address)
	r.write(devices+address+"/driver_override", "vfio-pci")
	r.write(probe, address)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

type simulated struct{ m *sim.Machine }

func (s simulated) moveToNamespace(t *testing.T, index int, _ string) string {
	if err := s.m.HoldVF(pf, index, sim.Holder{Namespace: "contract"}); err != nil {
		t.Fatal(err)
	}
	return "/run/netns/contract"
}

func (s simulated) openVFIO(_ *testing.T, index int, _, _ string) (func(), error) {
	return func() { s.m.ReleaseVF(pf, index) }, s.m.HoldVF(pf, index, sim.Holder{Process: "contract"})
}

func (s simulated) awaitBlocked(t *testing.T, calls int) {
	eventually(t, "the calls block", func() bool { return s.m.Blocked() == calls })
}
