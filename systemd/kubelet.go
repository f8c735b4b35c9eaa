package systemd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A unit that systemd has restarted loopRestarts times is looping until a run has lasted steadyAfter.
const (
	loopRestarts = 2
	steadyAfter  = 30 * time.Second
)

// KubeletState sums up the units that run kubelet.
type KubeletState struct {
	Started bool // at any time since power-on
	Running bool // it has a process now, ready or not
	// Failing is set if it has failed or is in a restart loop, also for the moments in which that loop runs it.
	Failing bool
}

// Kubelet reports on the known kubelet units and those given.
func (m *Manager) Kubelet(ctx context.Context, units []string) (KubeletState, error) {
	kubelets := newKubeletUnits(units)
	var properties []property
	for _, k := range kubelets {
		properties = append(append(properties, k.startProperties()...),
			unitProperty(k.name, "SubState", &k.subState),
			serviceProperty(k.name, "NRestarts", &k.restarts),
			serviceProperty(k.name, "ExecMainStartTimestampMonotonic", &k.runBeganAt))
	}
	if err := m.fetchFromSystemd(ctx, properties...); err != nil {
		return KubeletState{}, err
	}
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return KubeletState{}, fmt.Errorf("reading the time since boot: %w", err)
	}
	var state KubeletState
	sound := false
	for _, k := range kubelets {
		failing := k.failing(time.Duration(now.Nano()))
		state.Started = state.Started || k.started()
		state.Running = state.Running || k.running()
		state.Failing = state.Failing || failing
		sound = sound || (k.running() && !failing)
	}
	// A failed leftover, such as kubelet.service beside k3s, is not the kubelet that counts.
	state.Failing = state.Failing && !sound
	if !state.Started {
		// systemd forgets a stopped unit that is not enabled, and kubelet may run under a name that we do not know.
		cgroups, err := m.podCgroups()
		if err != nil {
			return KubeletState{}, err
		}
		state.Started = len(cgroups) > 0
	}
	return state, nil
}

// kubeletUnit is what systemd says of one unit. A unit that does not exist is inactive.
type kubeletUnit struct {
	name                  string
	activeState, subState string
	startedAt, runBeganAt uint64 // microseconds since boot; 0: never
	restarts              uint32
}

func newKubeletUnits(extra []string) []*kubeletUnit {
	var units []*kubeletUnit
	for _, name := range kubeletUnitNames(extra) {
		units = append(units, &kubeletUnit{name: name})
	}
	return units
}

func (k *kubeletUnit) startProperties() []property {
	return []property{
		unitProperty(k.name, "ActiveState", &k.activeState),
		unitProperty(k.name, "InactiveExitTimestampMonotonic", &k.startedAt),
	}
}

func (k *kubeletUnit) started() bool { return k.startedAt != 0 || k.activeState != "inactive" }

func (k *kubeletUnit) awaitsRestart() bool { return strings.Contains(k.subState, "auto-restart") }

func (k *kubeletUnit) running() bool {
	return k.activeState != "inactive" && k.activeState != "failed" && !k.awaitsRestart()
}

func (k *kubeletUnit) failing(sinceBoot time.Duration) bool {
	young := sinceBoot-time.Duration(k.runBeganAt)*time.Microsecond < steadyAfter
	return k.activeState == "failed" || k.awaitsRestart() || (k.running() && k.restarts >= loopRestarts && young)
}

// Ordering says whether the next boot will hold kubelet back.
type Ordering struct {
	// WaitEnabled is set if the wait unit is installed and enabled. If not, nothing is held.
	WaitEnabled bool
	// Installed are the kubelet units that exist on this host.
	Installed []string
	// Unordered are those of them that do not wait. DropIn has the cure.
	Unordered []string
}

// OrderedBeforeKubelet checks the known kubelet units and those given, as systemd has loaded them.
func (m *Manager) OrderedBeforeKubelet(ctx context.Context, units []string) (Ordering, error) {
	var fileState string
	var before []string
	properties := []property{unitProperty(WaitUnit, "UnitFileState", &fileState), unitProperty(WaitUnit, "Before", &before)}
	units = kubeletUnitNames(units)
	states := make([]struct{ id, load string }, len(units))
	for i, unit := range units {
		properties = append(properties, unitProperty(unit, "Id", &states[i].id), unitProperty(unit, "LoadState", &states[i].load))
	}
	if err := m.fetchFromSystemd(ctx, properties...); err != nil {
		return Ordering{}, err
	}
	ordering := Ordering{WaitEnabled: fileState == "enabled"}
	for i, unit := range units {
		if states[i].load != "loaded" {
			continue
		}
		ordering.Installed = append(ordering.Installed, unit)
		// Before names a unit by its ID, whichever alias was written.
		if !slices.Contains(before, states[i].id) {
			ordering.Unordered = append(ordering.Unordered, unit)
		}
	}
	return ordering, nil
}
