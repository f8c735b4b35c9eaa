package vm

import (
	"context"
	"errors"
	"math"
	"os"
	"strings"

	"github.com/sriovd/sriovd/test/cluster"
)

const (
	// RestartLine is the last that the kernel prints when it reboots through the firmware. A quiet one prints none before a kexec.
	RestartLine = "reboot: Restarting system"
	// panicLine is the last that it prints if it reboots some seconds after a panic. Any other panic ends the machine.
	panicLine = "Rebooting in "
	// stallLine is how the kernel says that a CPU gets no timer interrupts.
	stallLine = "Possible timer handling issue"
)

// power lasts from PowerOn to PowerCut, or until QEMU ends for good.
type power struct {
	cut  context.CancelFunc
	gone chan struct{}
	err  error // why it is gone
}

// PowerOn starts the machine after PowerCut, and returns once it answers on SSH.
func (v *VM) PowerOn(ctx context.Context) error { return v.powerOn(ctx, "") }

func (v *VM) powerOn(ctx context.Context, seed string) error {
	if v.powered() != nil {
		return errors.New("the VM is already on; call PowerCut first")
	}
	previous := v.BootID()
	life, cut := context.WithCancel(context.WithoutCancel(ctx))
	p := &power{cut: cut, gone: make(chan struct{})}
	go func() {
		defer close(p.gone)
		p.err = v.keepRunning(life, seed)
	}()
	v.mu.Lock()
	v.power = p
	v.mu.Unlock()
	_, err := v.WaitReboot(ctx, previous)
	return err
}

// keepRunning gives each boot a new QEMU. One that still holds the code it translated for the
// boot before is much slower.
func (v *VM) keepRunning(ctx context.Context, seed string) error {
	for {
		before := len(v.Serial())
		undo, err := v.saveStorage()
		if err != nil {
			return err
		}
		qemu, err := cluster.StartProcess(v.path("qemu.log"), nil, qemuProgram, v.qemuArgs(seed)...)
		if err != nil {
			return err
		}
		err = qemu.Await(ctx, math.MaxInt64, func(context.Context) error {
			if console := v.Serial()[before:]; strings.Contains(console, stallLine) && !bootLine.MatchString(console) {
				return nil
			}
			return errors.New("the power was cut")
		})
		qemu.Kill()
		if err == nil {
			// On a busy host a kernel now and then starts without a working timer. The bootloader may have used up
			// a one-shot by then. With that undone, no test can tell that this start is made twice.
			if err := undo(); err != nil {
				return err
			}
			continue
		}
		console := v.Serial()[before:]
		if restarts := strings.Contains(console, RestartLine) || strings.Contains(console, panicLine); ctx.Err() != nil || !restarts {
			return err
		}
		seed = ""
	}
}

// saveStorage returns what puts the disk and the EFI variables back as they are now. Neither may be in use.
func (v *VM) saveStorage() (undo func() error, err error) {
	saved := map[string][]byte{v.opts.Disk: nil}
	if v.opts.UEFI {
		saved[v.path(variablesFile)] = nil
	}
	for path := range saved {
		if saved[path], err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	return func() (err error) {
		for path, data := range saved {
			err = errors.Join(err, os.WriteFile(path, data, 0o600))
		}
		return err
	}, nil
}

// PowerCut kills QEMU. What the guest has not synced is lost.
func (v *VM) PowerCut() {
	v.mu.Lock()
	if v.power != nil {
		v.power.cut()
		<-v.power.gone
		v.power = nil
	}
	v.mu.Unlock()
	v.disconnect()
}

func (v *VM) powered() *power {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.power
}
