package soak

import (
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/soak/observer"
)

// rogue plays a daemon by hand, on one node of a pool of one.
type rogue struct {
	t        *testing.T
	pool     pool
	node     string
	machine  *sim.Machine
	observer *observer.Observer
}

func (r rogue) effect(what string, do func() error) { must(r.t, r.observer.Hook(r.node)(what, do)) }

func (r rogue) write(path, value string) {
	r.effect("write "+path, func() error { return r.machine.WriteAttr(path, value) })
}

func (r rogue) setVFs(pf, count string) { r.write("/sys/bus/pci/devices/"+pf+"/sriov_numvfs", count) }

func (r rogue) take(index string) {
	r.effect("api POST /namespaces/"+r.pool.namespace+"/leases", func() error {
		_, err := r.pool.leases().Create(r.t.Context(), &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: r.pool.name + "-" + index}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &r.node},
		}, metav1.CreateOptions{})
		return err
	})
}

func (r rogue) deleteLease() error {
	return r.pool.leases().Delete(r.t.Context(), r.pool.name+"-0", metav1.DeleteOptions{})
}

func (r rogue) release() {
	r.effect("api DELETE /namespaces/"+r.pool.namespace+"/leases/"+r.pool.name+"-0", r.deleteLease)
}
func (r rogue) cordon() { patchNode(r.t, r.node, `{"spec":{"unschedulable":true}}`) }
func (r rogue) lift()   { patchNode(r.t, r.node, `{"spec":{"unschedulable":null}}`) }
func (r rogue) pod()    { must(r.t, r.machine.HoldVF(ourPF, 0, sim.Holder{Pod: "db"})) }

func (r rogue) boot(line string) {
	r.machine.SetBootloader(func(bool) string { return line })
	r.machine.Reboot()
	r.effect("lock", func() error { return nil })
}

func (r rogue) reboot(argument string) {
	r.effect("reboot", func() error { return nil })
	r.boot(foreignArgument + " " + argument)
}

func TestObserverCatchesEachViolation(t *testing.T) {
	const ourSysctlPath = "/proc/sys/vm/max_map_count"
	for _, c := range []struct {
		name string
		play func(rogue)
		want string // the start of a violation, with NODE and POOL for those names; empty for none
	}{
		{"a proper operation", func(r rogue) {
			r.take("0")
			r.cordon()
			r.setVFs(ourPF, "0")
			r.setVFs(ourPF, "3")
			r.lift()
			r.release()
		}, ""},
		{"restoring after a boot", func(r rogue) { r.boot(foreignArgument); r.setVFs(ourPF, "2") }, ""},
		{"restoring a sysctl that went back to its first value", func(r rogue) {
			r.take("0")
			r.write(ourSysctlPath, "300000")
			r.write(ourSysctlPath, "100000")
			r.release()
			r.boot(foreignArgument)
			r.write(ourSysctlPath, "100000")
		}, ""},
		{"a try and a way back", func(r rogue) { r.take("0"); r.reboot("a"); r.reboot("") }, ""},
		{"freeing an orphan", func(r rogue) {
			r.take("0")
			must(r.t, plane.admin.CoreV1().Nodes().Delete(r.t.Context(), r.node, metav1.DeleteOptions{}))
			must(r.t, r.deleteLease())
		}, ""},
		{"too many slots", func(r rogue) { r.take("0"); r.take("1") }, "Budget: the pool of 1 has"},
		{"a stolen slot", func(r rogue) { r.take("0"); must(r.t, r.deleteLease()) }, "Budget: slot POOL-0 was taken away"},
		{"a cordon without a slot", func(r rogue) { r.cordon() }, "Budget: NODE was cordoned without"},
		{"a release before the uncordon", func(r rogue) { r.take("0"); r.cordon(); r.release(); r.lift() }, "Budget: NODE is left cordoned"},
		{"a release in mid-reboot", func(r rogue) { r.take("0"); r.reboot("a"); r.release() }, "Budget: NODE is left rebooting"},
		{"a reboot without a slot", func(r rogue) { r.reboot("") }, "Budget: NODE was rebooted without"},
		{"a change before the slot", func(r rogue) { r.setVFs(ourPF, "0"); r.setVFs(ourPF, "3"); r.take("0") }, "Budget: NODE got " + ourPF},
		{"a sysctl without a slot", func(r rogue) { r.write(ourSysctlPath, "300000") }, "Budget: NODE got " + ourSysctl},
		{"an argument left staged", func(r rogue) { r.boot(foreignArgument + " a") }, "Budget: NODE got the kernel argument a"},
		{"a held VF destroyed", func(r rogue) { r.pod(); r.take("0"); r.setVFs(ourPF, "0") }, "InUse: on NODE"},
		{"a reboot without a drain", func(r rogue) { r.pod(); r.take("0"); r.reboot("a") }, "InUse: NODE was rebooted while"},
		{"a foreign cordon lifted", func(r rogue) { adminCordon(r.t, r.node, true); r.lift() }, "Ownership: someone else's cordon"},
		{"a foreign argument lost", func(r rogue) { r.boot("quiet") }, "Ownership: NODE booted without"},
		{"a foreign sysctl set", func(r rogue) { r.write("/proc/sys/vm/swappiness", "1") }, "Ownership: someone else's sysctl"},
		{"a foreign PF touched", func(r rogue) { r.setVFs(foreignPF, "1") }, "Ownership: someone else's PF"},
		{"the same reboot twice", func(r rogue) { r.take("0"); r.reboot(""); r.reboot("") }, "NoRebootLoop"},
		{"a second try", func(r rogue) { r.take("0"); r.reboot("a"); r.reboot(""); r.reboot("a") }, "NoRebootLoop"},
	} {
		t.Run(c.name, func(t *testing.T) {
			config := machineConfig()
			config.Cmdline = foreignArgument
			r := rogue{t: t, pool: newPool(t, 1), machine: sim.New(config)}
			r.node = r.pool.name + "-n0"
			r.machine.CreateVFs(ourPF, 2)
			must(t, r.machine.WriteAttr(ourSysctlPath, "100000"))
			_, err := plane.admin.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: r.node}}, metav1.CreateOptions{})
			must(t, err)
			r.observer = observe(t, r.pool, map[string]*sim.Machine{r.node: r.machine})
			r.observer.Instructed(r.node, "a")

			c.play(r)

			violations, err := r.observer.Finish()
			must(t, err)
			want := strings.NewReplacer("NODE", r.node, "POOL", r.pool.name).Replace(c.want)
			caught := slices.ContainsFunc(violations, func(v observer.Violation) bool { return strings.HasPrefix(v.String(), want) })
			if caught != (want != "") {
				t.Errorf("got %q, want %q", violations, want)
			}
		})
	}
}
