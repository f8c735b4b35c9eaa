package contract

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sriovd/sriovd/host"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/test/sim"
)

func checkTestVM(k host.Kernel) error {
	if vendor, _ := k.ReadFile("/sys/class/dmi/id/sys_vendor"); strings.TrimSpace(string(vendor)) != "QEMU" {
		return errors.New("this machine is not QEMU")
	}
	for number := range pfCount {
		name := fmt.Sprintf("enp%ds0", number+1)
		driver, _ := k.Readlink(devices + pfAddress(number) + "/driver")
		if path.Base(driver) != "igb" || !k.Exists(devices+pfAddress(number)+"/net/"+name) {
			return fmt.Errorf("%s is not an igb PF at %s", name, pfAddress(number))
		}
	}
	return nil
}

// qemu is a simulated machine that claims to be a VM.
type qemu struct{ *sim.Machine }

func (qemu) ReadFile(string) ([]byte, error) { return []byte("QEMU\n"), nil }

func TestOnlyTheTestVMIsAccepted(t *testing.T) {
	machine := func(model sim.Model, count int) *sim.Machine {
		return sim.New(sim.Config{Cards: sim.Cards(model, count)})
	}
	for _, other := range []host.Kernel{machine(sim.IGB, 4), qemu{machine(sim.IGB, 3)}, qemu{machine(sim.ICE, 4)}} {
		if checkTestVM(other) == nil {
			t.Error("another machine was accepted")
		}
	}
	if err := checkTestVM(qemu{machine(sim.IGB, 4)}); err != nil {
		t.Error(err)
	}
}

type vm struct{}

func (vm) moveToNamespace(t *testing.T, _ int, link string) string {
	ip := func(args ...string) {
		if _, err := (kernel.Linux{}).Run(context.Background(), "ip", args...); err != nil {
			t.Fatal(err)
		}
	}
	ip("netns", "add", "contract")
	t.Cleanup(func() { ip("netns", "delete", "contract") })
	ip("link", "set", link, "netns", "contract")
	return "/run/netns/contract"
}

// From linux/vfio.h.
const (
	vfioSetIOMMU     = 0x3b66
	vfioSetContainer = 0x3b68
	vfioGetDevice    = 0x3b6a
	vfioType1        = 1
)

func (vm) openVFIO(_ *testing.T, _ int, address, group string) (release func(), err error) {
	var fds []int
	release = sync.OnceFunc(func() {
		for i := range fds {
			unix.Close(fds[len(fds)-1-i])
		}
	})
	for _, name := range []string{"vfio", group} {
		fd, err := unix.Open("/dev/vfio/"+name, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			release()
			return release, err
		}
		fds = append(fds, fd)
	}
	if err = unix.IoctlSetPointerInt(fds[1], vfioSetContainer, fds[0]); err == nil {
		err = unix.IoctlSetInt(fds[0], vfioSetIOMMU, vfioType1)
	}
	if err == nil {
		name := []byte(address + "\x00")
		fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fds[1]), vfioGetDevice, uintptr(unsafe.Pointer(&name[0])))
		if errno == 0 {
			fds = append(fds, int(fd))
			return release, nil
		}
		err = errno
	}
	release()
	return release, err
}

// Nothing tells that a call will not return, so this waits several times as long as one takes.
func (vm) awaitBlocked(*testing.T, int) { time.Sleep(4 * time.Second) }
