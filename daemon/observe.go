package daemon

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/plan"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host"
	"github.com/sriovd/sriovd/host/bootloader"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/kube"
)

// observeBudget bounds a look at the host, and one at its bootloader. Together they stay well inside the watchdog's patience.
const observeBudget = 15 * time.Second

// labels are those last seen, or else the config's stand-ins.
func (d *daemon) labels() plan.Labels {
	if seen := d.state().Labels; seen != nil {
		return *seen
	}
	return plan.Labels{Current: d.config.settings.Kubernetes.InitialLabels}
}

// observeCluster reads the watches' caches, and remembers what boot and an outage will need.
func (t *turn) observeCluster() {
	if t.config.absent() {
		t.view.Err = kube.ErrConnecting
		return
	}
	c := t.connect()
	t.view = c.client.Snapshot()
	if !t.config.valid {
		return // a journal would make the next boot wait for sriovd
	}
	t.journal.Note("", func(s *journal.State) {
		switch {
		case t.view.Err == nil && t.view.Node != nil && s.Labels == nil:
			s.Labels = &plan.Labels{Current: t.view.Node.Labels}
		case t.view.Err == nil && t.view.Node != nil:
			s.Labels = new(s.Labels.Seen(t.view.Node.Labels, t.now, t.settings.StaleAfter))
		case s.Labels != nil:
			s.Labels = new(s.Labels.Seen(s.Labels.Current, t.now, t.settings.StaleAfter))
		}
	})
	c.slots.SetPool(t.pool())
	t.leases = c.slots.View()
	if t.view.Err != nil {
		return
	}
	t.rememberHolds()
	if t.op() != nil && t.view.Node != nil && t.view.Node.Cordon == kube.CordonNone {
		t.note("", func(op *journal.Operation) { op.Drained = plan.Nobody })
	}
}

// observeHost looks at the machine, and plans.
func (t *turn) observeHost() error {
	ctx, done := context.WithTimeout(t.life, observeBudget)
	defer done()
	inv, err := t.host.Observe(ctx, t.query())
	if err != nil {
		return err
	}
	t.inventory, t.unnamed = &inv, t.unnamed.seen(&inv, t.now)
	// A bootloader can be slow to ask, so it is left alone where no argument is in play.
	if t.loader().Edited() {
		t.readNextBoot()
	}
	t.journal.Note("", func(s *journal.State) {
		s.Applied, s.Originals = s.Applied.Follow(&inv), s.Originals.Follow(&inv)
		if op := s.Operation; op != nil {
			op.Target, op.Undo.Expected = op.Target.Follow(&inv), op.Undo.Expected.Follow(&inv)
		} else if !s.Established && s.Applied.Kernel.BootSettings.IsZero() {
			s.Applied.Kernel.BootSettings = plan.Relearn(&inv)
		}
	})
	t.goal = plan.Resolve(plan.Question{
		Settings: t.settings, Labels: t.labels(), Inventory: &inv, Applied: t.state().Applied, Stale: t.state().Stale, Now: t.now,
	})
	t.journal.Note("", func(s *journal.State) { s.Stale = t.goal.Stale })
	if inv.NextBoot == nil && slices.ContainsFunc(append(t.kernels(), t.goal.State.Kernel), hasArguments) {
		t.readNextBoot()
	}
	t.compare()
	return nil
}

func hasArguments(k plan.Kernel) bool { return len(k.Cmdline)+len(k.CmdlineRemove) > 0 }

// kernels lists every set of kernel parameters that the journal knows.
func (d *daemon) kernels() []plan.Kernel {
	all := []plan.Kernel{d.state().Applied.Kernel, d.state().Originals.Kernel}
	if op := d.op(); op != nil {
		all = append(all, op.Target.Kernel, plan.Kernel{BootSettings: op.Undo.Tried})
	}
	return all
}

func (t *turn) query() host.Query {
	var q host.Query
	add := func(sysctls map[string]string, modules []string, options map[string]string) {
		q.Sysctls = slices.AppendSeq(q.Sysctls, maps.Keys(sysctls))
		q.Modules = slices.AppendSeq(append(q.Modules, modules...), maps.Keys(options))
	}
	for _, k := range t.settings.Kernels {
		add(k.Sysctls, k.Modules, k.ModuleOptions)
	}
	for _, k := range t.kernels() {
		add(k.Sysctls, k.Modules, k.ModuleOptions)
	}
	slices.Sort(q.Sysctls)
	slices.Sort(q.Modules)
	return host.Query{Sysctls: slices.Compact(q.Sysctls), Modules: slices.Compact(q.Modules)}
}

func (d *daemon) loader() *bootloader.Loader {
	return bootloader.Open(d.Machine, string(d.config.settings.Reboot.Bootloader))
}

// nextBootCache spares a node that wakes often from running the bootloader's tools each time.
type nextBootCache struct {
	value  inventory.NextBoot
	config string
	until  time.Time
}

func (t *turn) readNextBoot() {
	cache, inv := &t.nextBoot, t.inventory
	aboutToReboot := t.op() != nil && t.op().Phase == status.Rebooting
	if aboutToReboot || cache.config != t.settings.Hash || !t.now.Before(cache.until) {
		ctx, done := context.WithTimeout(t.life, observeBudget)
		defer done()
		*cache = nextBootCache{config: t.settings.Hash, until: t.now.Add(resync / 2)}
		if cache.value, t.nextBootErr = t.loader().Read(ctx); t.nextBootErr != nil {
			*cache = nextBootCache{value: inventory.NextBoot{ReadOnly: t.nextBootErr.Error(), Cmdline: inv.Cmdline, Base: inv.Cmdline}}
		}
	}
	inv.NextBoot = new(cache.value)
}

// inForce is the state that drift is measured against, and whose VFs kubelet is offered.
func (d *daemon) inForce() plan.State {
	if op := d.op(); op.UnderWay() && op.Programmed {
		return op.Target
	}
	return d.state().Applied
}

func (t *turn) compare() {
	t.kept = plan.Compare(plan.Comparison{Target: t.inForce(), Inventory: t.inventory, Applied: t.inForce(), Originals: t.state().Originals})
	if op := t.op(); op.UnderWay() {
		t.plan = t.planTo(op.Target, op.Programmed)
	} else {
		t.plan = t.planTo(t.goal.State, false)
	}
}

func (t *turn) planTo(target plan.State, programmed bool) plan.Plan {
	return plan.Compare(t.comparison(target, programmed))
}

func (t *turn) comparison(target plan.State, programmed bool) plan.Comparison {
	in := plan.Comparison{
		Target: target, Inventory: t.inventory, Applied: t.state().Applied, Programmed: programmed,
		Originals: t.state().Originals, Restore: true, Booting: t.booting,
	}
	if op := t.op(); op != nil {
		in.Undo = op.Undo
	}
	if programmed {
		in.Applied = target
	}
	return in
}
