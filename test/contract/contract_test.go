package contract

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sriovd/sriovd/host/kernel"
)

const mac = "02:00:00:00:00:01"

func TestCountGoesThroughZero(t *testing.T) {
	r := newRig(t)
	r.refuses("above the total", r.WriteAttr(numVFs, "8"), syscall.ERANGE)
	r.write(numVFs, "2")
	r.write(numVFs, "2")
	r.refuses("2 to 3", r.WriteAttr(numVFs, "3"), syscall.EBUSY)
	r.write(numVFs, "0")
	r.write(numVFs, "3")
	if got := r.read(numVFs); got != "3" || r.driver(r.vf(2)) != "igbvf" {
		t.Errorf("%s VFs, the last on %q", got, r.driver(r.vf(2)))
	}
}

func TestVFInANamespaceShowsAndIsNotProtected(t *testing.T) {
	r := newRig(t)
	r.write(numVFs, "1")
	vf := r.vf(0)
	namespace := r.moveToNamespace(t, 0, r.link(vf).Name)
	inside := func() bool {
		links, err := r.LinksIn(namespace)
		r.must(err)
		return slices.ContainsFunc(links, func(l kernel.Link) bool { return l.Device == vf })
	}
	names, err := r.ReadDir(devices + vf + "/net")
	if err != nil || len(names) != 0 || r.driver(vf) != "igbvf" || !inside() {
		t.Errorf("net/ holds %q (%v), driver %q, in the namespace: %t", names, err, r.driver(vf), inside())
	}
	r.write(numVFs, "0")
	// The simulator's namespace goes with its last link.
	if r.Exists(namespace) && inside() {
		t.Error("the link outlived its VF")
	}
}

func TestOpenVFIODeviceShowsAndBlocksTheCount(t *testing.T) {
	r := newRig(t)
	r.write(numVFs, "1")
	vf := r.vf(0)
	r.bindVFIO(vf)
	group := r.target(devices + vf + "/iommu_group")
	if got := r.read(devices + vf + "/enable"); got != "0" {
		t.Errorf("idle, enable is %s", got)
	}
	release, err := r.openVFIO(t, 0, vf, group)
	r.must(err)
	defer release()
	if got := r.read(devices + vf + "/enable"); got != "1" {
		t.Errorf("held, enable is %s", got)
	}
	if !r.someoneHasOpen("/dev/vfio/" + group) {
		t.Error("no process shows the group")
	}
	if _, err := r.openVFIO(t, 0, vf, group); err == nil {
		t.Error("the group opened twice")
	}

	returned := make(chan error, 2)
	go func() { returned <- r.WriteAttr(numVFs, "0") }()
	r.awaitBlocked(t, 1)
	go func() {
		_, err := r.ReadFile(numVFs)
		returned <- err
	}()
	r.awaitBlocked(t, 2)
	if len(returned) > 0 {
		t.Error("sriov_numvfs did not block")
	}
	release()
	r.must(errors.Join(<-returned, <-returned))
}

func (r rig) someoneHasOpen(device string) bool {
	pids, _ := r.ReadDir("/proc")
	return slices.ContainsFunc(pids, func(pid string) bool {
		fds, _ := r.ReadDir("/proc/" + pid + "/fd")
		return slices.ContainsFunc(fds, func(fd string) bool {
			target, _ := r.Readlink("/proc/" + pid + "/fd/" + fd)
			return target == device
		})
	})
}

func TestCountAndMTUDropTheCarrier(t *testing.T) {
	r := newRig(t)
	link := r.link(pf)
	dir := "/sys/class/net/" + link.Name
	hasCarrier := func() bool { return r.read(dir+"/carrier") == "1" }
	for _, change := range []func() error{
		func() error { return r.WriteAttr(numVFs, "1") },
		func() error { return r.SetLinkMTU(link.Index, 4000) },
	} {
		eventually(t, "there is a carrier", hasCarrier)
		before := r.read(dir + "/carrier_down_count")
		r.must(change())
		eventually(t, "the carrier drops", func() bool { return r.read(dir+"/carrier_down_count") != before })
	}
	eventually(t, "the carrier returns", hasCarrier)
}

func TestAutoprobeOffKeepsDriversAway(t *testing.T) {
	r := newRig(t)
	r.write(pfDir+"sriov_drivers_autoprobe", "0")
	r.write(numVFs, "2")
	plain, overridden := r.vf(0), r.vf(1)
	r.write(probe, plain)
	r.refuses("bind", r.WriteAttr("/sys/bus/pci/drivers/igbvf/bind", plain), syscall.ENODEV)
	r.write(devices+overridden+"/driver_override", "vfio-pci")
	r.write(probe, overridden)
	if r.driver(plain) != "" || r.driver(overridden) != "vfio-pci" || r.Exists(devices+plain+"/net") {
		t.Errorf("drivers are %q and %q", r.driver(plain), r.driver(overridden))
	}
	r.write(pfDir+"sriov_drivers_autoprobe", "1")
	r.write(probe, plain)
	r.write(devices+overridden+"/driver_override", "")
	if override := r.read(devices + overridden + "/driver_override"); r.driver(plain) != "igbvf" || override != "(null)" {
		t.Errorf("driver %q, cleared override %q", r.driver(plain), override)
	}
}

func TestAdminMACTakesAtTheNextBind(t *testing.T) {
	r := newRig(t)
	r.write(numVFs, "1")
	vf := r.vf(0)
	r.must(r.SetVFMAC(r.link(pf).Index, 0, mac))
	if r.link(vf).MAC == mac || r.attributes(0).MAC != mac {
		t.Errorf("while bound: link %s, admin %s", r.link(vf).MAC, r.attributes(0).MAC)
	}
	r.write(devices+vf+"/driver/unbind", vf)
	r.write(probe, vf)
	if got := r.link(vf).MAC; got != mac {
		t.Errorf("after a bind: %s", got)
	}
}

func TestNewVFsForgetTheirAttributes(t *testing.T) {
	r := newRig(t)
	r.write(numVFs, "2")
	link, vlan := r.link(pf).Index, kernel.VLAN{ID: 100, QoS: 3, Proto: kernel.Proto8021Q}
	r.must(errors.Join(r.SetVFMAC(link, 1, mac), r.SetVFVLAN(link, 1, vlan), r.SetVFTrust(link, 1, true), r.SetVFSpoofCheck(link, 1, false)))
	if got := r.attributes(1); got.Index != 1 || got.MAC != mac || got.VLAN != vlan || !*got.Trust || *got.SpoofCheck {
		t.Errorf("as set: %+v", got)
	}
	r.write(numVFs, "0")
	r.write(numVFs, "2")
	if got := r.attributes(1); got.MAC == mac || got.VLAN.ID != 0 || *got.Trust {
		t.Errorf("made anew: %+v", got)
	}
}

func TestWhatIGBRefuses(t *testing.T) {
	r := newRig(t)
	r.write(numVFs, "1")
	link := r.link(pf).Index
	r.refuses("link state", r.SetVFLinkState(link, 0, kernel.VFLinkUp), syscall.EOPNOTSUPP)
	r.refuses("802.1ad", r.SetVFVLAN(link, 0, kernel.VLAN{ID: 5, Proto: kernel.Proto8021AD}), syscall.EPROTONOSUPPORT)
	r.refuses("min rate", r.SetVFRate(link, 0, kernel.Rate{Min: 10, Max: 100}), syscall.EINVAL)
	r.refuses("setting the eswitch", r.SetSwitchdev(pf, true), syscall.ENODEV)
	_, err := r.Switchdev(pf)
	r.refuses("reading the eswitch", err, syscall.ENODEV)
	if on, err := r.TCOffload(r.link(pf).Name); on || err != nil {
		t.Errorf("hw-tc-offload is %t (%v)", on, err)
	}
}

func TestDriverReloadKeepsOnlyTheDevice(t *testing.T) {
	r := newRig(t)
	r.write(numVFs, "1")
	r.modprobe("-r", "igb")
	if r.read(pfDir+"sriov_totalvfs") == "" || r.Exists(pfDir+"net") || r.vf(0) != "" {
		t.Error("the link or the VF outlived the driver")
	}
	r.refuses("VFs without a driver", r.WriteAttr(numVFs, "1"), syscall.ENOENT)
	r.modprobe("igb")
	if link := r.link(pf); link.Up || r.read(numVFs) != "0" {
		t.Errorf("it came back up (%t) or with VFs", link.Up)
	}
}

func TestPFsCanBeProgrammedAtOnce(t *testing.T) {
	r := newRig(t)
	var group sync.WaitGroup
	errs := make([]error, pfCount)
	for number := range pfCount {
		group.Go(func() { errs[number] = r.WriteAttr(devices+pfAddress(number)+"/sriov_numvfs", "1") })
	}
	group.Wait()
	r.must(errors.Join(errs...))
	for number := range pfCount {
		if driver := r.driver(r.target(devices + pfAddress(number) + "/virtfn0")); driver != "igbvf" {
			t.Errorf("PF %d's VF is on %q", number, driver)
		}
	}
}

func TestIOMMUIsOnWithoutAnArgument(t *testing.T) {
	r := newRig(t)
	groups, err := r.ReadDir("/sys/kernel/iommu_groups")
	if cmdline := r.read("/proc/cmdline"); len(groups) == 0 || strings.Contains(cmdline, "intel_iommu") {
		t.Errorf("%d groups (%v) with %q", len(groups), err, cmdline)
	}
	if _, err := r.Run(t.Context(), "modprobe", "netdevsim"); err == nil || r.Exists("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode") {
		t.Error("there is netdevsim or a no-IOMMU mode")
	}
}

func TestNewVFsCauseEvents(t *testing.T) {
	r := newRig(t)
	var listening, linkSeen, deviceSeen atomic.Bool
	const vf = "0000:01:10.0"
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- r.Watch(ctx, func(events kernel.Events) {
			listening.Store(true)
			linkSeen.CompareAndSwap(false, slices.ContainsFunc(events.Links, func(l kernel.Link) bool { return l.Device == vf }))
			deviceSeen.CompareAndSwap(false, slices.ContainsFunc(events.Devices, func(path string) bool { return strings.HasSuffix(path, vf) }))
		})
	}()
	eventually(t, "it listens", listening.Load)
	r.write(numVFs, "1")
	eventually(t, "both kinds of event came", func() bool { return linkSeen.Load() && deviceSeen.Load() })
	cancel()
	r.must(<-ended)
}
