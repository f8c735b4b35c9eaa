package host

import (
	"errors"
	"fmt"
)

var (
	// ErrInUse means that a change was not made because someone holds a VF.
	ErrInUse = errors.New("in use")
	// ErrStuck means that a call into the kernel has outlived its deadline and not returned.
	ErrStuck = errors.New("a call into the kernel is stuck")
)

// failure names the target that err is about, such as "enp1s0 (0000:01:00.0)" or "sysctl vm.swappiness".
func failure(target string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", target, err)
}
