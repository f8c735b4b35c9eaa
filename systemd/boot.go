package systemd

import (
	"context"
	"errors"
	"io/fs"
	"os"
)

// bootEndedMark is made by the wait unit as it stops. /run outlasts a soft-reboot, and systemd 254
// and 255 have those but do not count them.
const bootEndedMark = "/run/sriovd/boot-ended"

// Booting reports whether the host is booting, with kubelet held back and no pod running, so that VFs may
// be changed without a drain. With an error it returns false. kubeletUnits are those beyond the known ones.
func (m *Manager) Booting(ctx context.Context, kubeletUnits []string) (bool, error) {
	if _, err := os.Lstat(m.path(bootEndedMark)); !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	var (
		state       string
		softReboots uint32
		wait        waitUnit
	)
	count := managerProperty("SoftRebootsCount", &softReboots)
	count.optional = true
	properties := append(wait.properties(), managerProperty("SystemState", &state), count)
	kubelets := newKubeletUnits(kubeletUnits)
	for _, k := range kubelets {
		properties = append(properties, k.startProperties()...)
	}
	if err := m.fetchFromSystemd(ctx, properties...); err != nil {
		return false, err
	}
	if (state != "initializing" && state != "starting") || softReboots > 0 || !wait.holding() {
		return false, nil
	}
	for _, k := range kubelets {
		if k.started() {
			return false, nil
		}
	}
	populated, err := m.podsRunning()
	return err == nil && !populated, err
}

// waitUnit is the state of sriovd-wait.service. Its times are 0 for "never".
type waitUnit struct {
	job                    job
	activeState            string
	succeededAt, stoppedAt uint64
	checkedAt              uint64
	conditionsMet          bool
}

// properties are answered in this order, and the unit may move on between any two. The order is such
// that a unit which starts meanwhile is still seen to hold, and one that ends is not.
func (w *waitUnit) properties() []property {
	return []property{
		unitProperty(WaitUnit, "Job", &w.job),
		unitProperty(WaitUnit, "ActiveState", &w.activeState),
		unitProperty(WaitUnit, "ConditionTimestampMonotonic", &w.checkedAt),
		unitProperty(WaitUnit, "ConditionResult", &w.conditionsMet),
		unitProperty(WaitUnit, "ActiveEnterTimestampMonotonic", &w.succeededAt),
		unitProperty(WaitUnit, "InactiveEnterTimestampMonotonic", &w.stoppedAt),
	}
}

// holding reports whether the unit is in its first run or queued for it. One that is not enabled holds nothing.
func (w *waitUnit) holding() bool {
	ended := w.succeededAt != 0 || w.stoppedAt != 0
	skipped := w.checkedAt != 0 && !w.conditionsMet
	queued := w.activeState == "inactive" && w.job.ID != 0
	return !ended && !skipped && (queued || w.activeState == "activating")
}
