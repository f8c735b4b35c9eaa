package bootloader_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sriovd/sriovd/host/bootloader"
	"github.com/sriovd/sriovd/host/cmdline"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/test/sim/bootloaders"
)

// disk holds files in memory. What is appended is lost to a power cut.
type disk struct {
	setup        *bootloaders.Setup
	live, synced map[string]string
	// allowed is the number of side effects before the process dies; -1 for no end.
	allowed int
}

var errKilled = errors.New("killed")

func (d *disk) effect(do func()) error {
	if d.allowed == 0 {
		return errKilled
	}
	d.allowed--
	do()
	return nil
}

func (d *disk) ReadFile(path string) ([]byte, error) {
	if text, found := d.live[path]; found {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func (d *disk) ReadDir(dir string) (names []string, _ error) {
	for _, path := range slices.Sorted(maps.Keys(d.live)) {
		if rest, found := strings.CutPrefix(path, dir+"/"); found {
			names = append(names, strings.Split(rest, "/")[0])
		}
	}
	return slices.Compact(names), nil
}

func (d *disk) Exists(path string) bool {
	_, found := d.live[path]
	names, _ := d.ReadDir(path)
	return found || len(names) > 0
}

func (d *disk) Readlink(string) (string, error) { return "", fs.ErrInvalid }
func (d *disk) Has(name string) bool            { return slices.Contains(d.setup.Programs(), name) }

func (d *disk) ReplaceFile(path string, data []byte, _ fs.FileMode) error {
	return d.effect(func() { d.live[path], d.synced[path] = string(data), string(data) })
}

func (d *disk) AppendFile(path string, data []byte) error {
	return d.effect(func() { d.live[path] += string(data) })
}

func (d *disk) Remove(path string) error {
	return d.effect(func() { delete(d.live, path); delete(d.synced, path) })
}

func (d *disk) Run(_ context.Context, name string, args ...string) ([]byte, error) {
	return d.setup.Run(d, name, args...)
}

type host struct {
	t     *testing.T
	setup *bootloaders.Setup
	disk  *disk
}

func newHost(t *testing.T, setup *bootloaders.Setup) *host {
	h := &host{t, setup, &disk{setup, map[string]string{}, map[string]string{}, -1}}
	h.must(setup.Prepare(h.disk))
	h.powerCut()
	return h
}

func (h *host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) reboot() cmdline.Line {
	h.must(h.setup.Shutdown(h.disk))
	h.disk.synced = h.disk.live
	h.powerCut()
	return h.running()
}

func (h *host) powerCut() {
	maps.DeleteFunc(h.disk.synced, func(path, _ string) bool { return strings.HasPrefix(path, "/run/") })
	h.disk.live = maps.Clone(h.disk.synced)
	line, err := h.setup.Next(h.disk)
	h.must(errors.Join(err, h.setup.PoweredOn(h.disk)))
	h.write("/proc/cmdline", line+"\n")
	h.write("/proc/sys/kernel/random/boot_id", h.disk.live["/proc/sys/kernel/random/boot_id"]+"1")
}

// stageUntil kills Stage before a side effect, and reports whether it got that far.
func (h *host) stageUntil(effects int, e cmdline.Edit) bool {
	h.disk.allowed = effects
	err := h.loader().Stage(h.t.Context(), e)
	h.disk.allowed = -1
	if !errors.Is(err, errKilled) {
		h.must(err)
	}
	return err != nil
}

// files returns what is in /etc and /boot.
func (h *host) files() map[string]string {
	files := maps.Clone(h.disk.live)
	maps.DeleteFunc(files, func(path, _ string) bool {
		return !strings.HasPrefix(path, "/etc/") && !strings.HasPrefix(path, "/boot/")
	})
	return files
}

// running leaves out what the bootloader itself adds.
func (h *host) running() cmdline.Line {
	text, err := h.disk.ReadFile("/proc/cmdline")
	h.must(err)
	return slices.DeleteFunc(cmdline.Parse(string(text)), func(a cmdline.Arg) bool { return a.Name() == "BOOT_IMAGE" || a.Name() == "ostree" })
}

func (h *host) loader() *bootloader.Loader { return bootloader.Open(h.disk, bootloader.Auto) }
func (h *host) addKernel(version string)   { h.must(h.setup.AddKernel(h.disk, version)) }
func (h *host) write(path, text string)    { h.must(h.disk.ReplaceFile(path, []byte(text), 0o644)) }

func (h *host) stage(e cmdline.Edit) {
	h.t.Helper()
	h.must(h.loader().Stage(h.t.Context(), e))
}

func (h *host) read() inventory.NextBoot {
	h.t.Helper()
	next, err := h.loader().Read(h.t.Context())
	h.must(err)
	return next
}

func (h *host) rewrite(path, old, with string) {
	h.write(path, strings.Replace(h.files()[path], old, with, 1))
}

func (h *host) run(name string, args ...string) {
	_, err := h.disk.Run(h.t.Context(), name, args...)
	h.must(err)
}
