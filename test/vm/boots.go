package vm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"time"
)

// bootTimeout allows for emulation on a busy host.
const bootTimeout = 10 * time.Minute

// bootLine is printed by the initramfs once the guest's network is up.
var bootLine = regexp.MustCompile(`rig: boot ([0-9a-f-]{36})`)

// Serial is everything on the console since Boot, across reboots and power cuts.
func (v *VM) Serial() string {
	log, _ := os.ReadFile(v.path("serial.log")) // QEMU may not have made it yet.
	return string(log)
}

// BootIDs lists every boot since Boot, oldest first. It reads the console, so it misses
// none, however short, and never waits for the guest.
func (v *VM) BootIDs() []string {
	var ids []string
	for _, match := range bootLine.FindAllStringSubmatch(v.Serial(), -1) {
		ids = append(ids, match[1])
	}
	return ids
}

// BootID is the kernel's ID of the latest boot.
func (v *VM) BootID() string {
	ids := v.BootIDs()
	if len(ids) == 0 {
		return ""
	}
	return ids[len(ids)-1]
}

// WaitReboot waits until a boot later than previous answers on SSH, and returns its ID.
func (v *VM) WaitReboot(ctx context.Context, previous string) (id string, err error) {
	err = v.await(ctx, func(ctx context.Context) error {
		if v.BootID() == previous {
			return errors.New("no new boot has begun")
		}
		conn, err := v.connect(ctx)
		if err == nil {
			id = conn.boot
		}
		return err
	})
	return id, err
}

// Reboot reboots through logind and waits until the next boot answers on SSH.
func (v *VM) Reboot(ctx context.Context) error {
	previous := v.BootID()
	if _, err := v.Run(ctx, "systemctl reboot"); err != nil && !errors.Is(err, ErrDisconnected) {
		return err
	}
	_, err := v.WaitReboot(ctx, previous)
	return err
}

// WaitStarted waits until systemd has finished a boot, failed units or not. It sits out reboots.
func (v *VM) WaitStarted(ctx context.Context) error {
	return v.await(ctx, func(ctx context.Context) error {
		_, err := v.Run(ctx, `state=$(systemctl is-system-running --wait) || [ "$state" = degraded ]`)
		return err
	})
}

func (v *VM) await(ctx context.Context, ready func(context.Context) error) error {
	power := v.powered()
	if power == nil {
		return errors.New("the VM is off; call PowerOn")
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(consolePoll):
			continue
		case <-power.gone:
			err = power.err
		case <-ctx.Done():
			err = fmt.Errorf("%w: %w", ctx.Err(), err)
		}
		return fmt.Errorf("%w\nthe console ends:\n%s", err, tail(v.Serial()))
	}
}
