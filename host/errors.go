package host

import (
	"errors"

	"github.com/sriovd/sriovd/host/inventory"
)

var (
	// ErrInUse means that a change was not made because someone holds a VF.
	ErrInUse = errors.New("in use")
	// ErrStuck means that a call into the kernel has outlived its deadline and not returned.
	ErrStuck = errors.New("a call into the kernel is stuck")
)

// Error is the failure of one target of an Apply.
type Error struct {
	Target string              // for people: "enp1s0 (0000:01:00.0)", "sysctl vm.swappiness"
	PF     inventory.PFAddress // empty unless the target is a PF
	Err    error
}

func (e *Error) Error() string { return e.Target + ": " + e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

func failure(target string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Target: target, Err: err}
}
