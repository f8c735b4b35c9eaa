// Package bootloader reads and edits the kernel arguments of the next boot.
//
// Each back end records what it owns before it changes anything, so an edit
// that was cut short is finished or undone by the next call of Stage.
package bootloader

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/sriovd/sriovd/host/cmdline"
	"github.com/sriovd/sriovd/host/inventory"
)

// Seam is what the back ends need of host/kernel. ReplaceFile and Remove are atomic and durable.
type Seam interface {
	ReadFile(path string) ([]byte, error)
	ReadDir(path string) ([]string, error)
	Readlink(path string) (string, error)
	Exists(path string) bool
	ReplaceFile(path string, data []byte, mode fs.FileMode) error
	Remove(path string) error
	Run(ctx context.Context, name string, args ...string) ([]byte, error)
	Has(program string) bool
}

// The kinds that Open takes.
const (
	Auto        = "auto"
	GRUB        = "grub"
	Grubby      = "grubby"
	RPMOSTree   = "rpm-ostree"
	SystemdBoot = "systemd-boot"
	None        = "none"
)

// loaderRoom is kept free for what a bootloader puts in front, such as BOOT_IMAGE.
const loaderRoom = 160

// Loader is a machine's bootloader. It keeps no state. Only one Stage may run at a time.
type Loader struct {
	seam Seam
	kind string
}

type backend interface {
	look(ctx context.Context) (view, error)
}

// A view is one look at a bootloader.
type view struct {
	line, base     cmdline.Line
	edit           cmdline.Edit
	unfinished     bool
	readOnly, busy string
	// stage starts from what this look saw.
	stage func(context.Context, cmdline.Edit) error
}

// Open does no I/O. An empty kind is Auto.
func Open(seam Seam, kind string) *Loader { return &Loader{seam, kind} }

// Edited reports whether sriovd has an edit here, finished or not. It runs no program.
func (l *Loader) Edited() bool { return l.seam.Exists(dropInPath) || l.seam.Exists(recordPath) }

// Read says what the next boot will get. It changes nothing.
func (l *Loader) Read(ctx context.Context) (inventory.NextBoot, error) {
	kind, loader := l.choose()
	if kind == None && l.kind != None && l.Edited() {
		// Reporting no edit would pass for an undo.
		return inventory.NextBoot{Bootloader: kind}, errors.New("the bootloader whose arguments sriovd has changed is not to be found; check that /boot is mounted")
	}
	v, err := loader.look(ctx)
	if err != nil {
		return inventory.NextBoot{Bootloader: kind}, fmt.Errorf("bootloader %s: %w", kind, err)
	}
	return inventory.NextBoot{
		Bootloader: kind, ReadOnly: v.readOnly, Busy: v.busy, Cmdline: v.line.String(), Base: v.base.String(),
		Added: v.edit.Add.Strings(), Removed: v.edit.Remove.Strings(), Unfinished: v.unfinished,
	}, nil
}

// Stage makes sriovd's edit exactly this one, and reads it back. The empty edit restores the original.
// An undo keeps its record while the running kernel could still bring the edit back; after
// the next boot Read says Unfinished, and one more empty edit removes the record.
// After an error the edit may be partly made, which Read shows, until Stage is called again.
func (l *Loader) Stage(ctx context.Context, edit cmdline.Edit) error {
	if edit.Empty() && !l.Edited() {
		return nil
	}
	kind, loader := l.choose()
	if err := stage(ctx, kind, loader, edit); err != nil {
		return fmt.Errorf("bootloader %s: %w", kind, err)
	}
	return nil
}

func stage(ctx context.Context, kind string, loader backend, edit cmdline.Edit) error {
	for _, arg := range edit.Add {
		if err := cmdline.Check(arg); err != nil {
			return err
		}
		if (kind == Grubby || kind == RPMOSTree) && strings.Contains(string(arg), `"`) {
			return fmt.Errorf("kernel argument %q has quotes, which %s does not keep as typed; write it without them", arg, kind)
		}
	}
	v, err := loader.look(ctx)
	if err != nil {
		return err
	}
	// Undoing does not need the default entry to be one that can be edited.
	if v.stage == nil || (v.readOnly != "" && !edit.Empty()) {
		return fmt.Errorf("cannot change the kernel arguments: %s", v.readOnly)
	}
	if size := len(v.base.Apply(edit).String()); len(edit.Add) > 0 && size > cmdline.MaxLine-loaderRoom {
		return fmt.Errorf("the kernel command line would be %d bytes long, and the limit is %d; ask for fewer arguments", size, cmdline.MaxLine-loaderRoom)
	}
	if err := keepsRoot(v.base, edit); err != nil {
		return err
	}
	return v.stage(ctx, edit)
}

// keepsRoot refuses to take away a way to the root file system: a machine that does not boot cannot roll back.
// The line does not say which of several volumes is the root's, so only one named for swap may go.
func keepsRoot(base cmdline.Line, edit cmdline.Edit) error {
	result := base.Apply(edit)
	for _, arg := range base.Matching(cmdline.Line{"root", "rootflags", "rd.lvm.lv", "rd.luks.uuid", "rd.luks.name", "rd.md.uuid", "cryptdevice", "netroot"}) {
		value, _ := arg.Value()
		swap := arg.Name() == "rd.lvm.lv" && strings.Contains(path.Base(value), "swap")
		if !swap && !slices.ContainsFunc(result, arg.Same) {
			return fmt.Errorf("without %s the machine may not find its root file system; take it out of cmdline_remove, and remove it by hand if you are sure", arg)
		}
	}
	return nil
}

// arrived checks a line that was read back. The remedy says where to look.
func arrived(line cmdline.Line, edit cmdline.Edit, remedy string) error {
	if missing := line.Missing(edit.Add); len(missing) > 0 {
		return fmt.Errorf("the next boot would run without %s; %s", missing, remedy)
	}
	kept := line.Apply(cmdline.Edit{Remove: edit.Remove})
	if left := unitsOf(line).minus(unitsOf(kept)).minus(unitsOf(edit.Add)); len(left) > 0 {
		return fmt.Errorf("the next boot would still run with %s; %s", left.line(), remedy)
	}
	return nil
}
