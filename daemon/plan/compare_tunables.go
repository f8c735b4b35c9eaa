package plan

import (
	"cmp"
	"fmt"

	"github.com/sriovd/sriovd/host/change"
	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/internal/tunable"
)

// tunePF plans the PF's own tunables. It returns a step that costs the VFs, if there is one.
func (d *pfDiff) tunePF(awaitsLAG bool) (anew *Step) {
	shown, address := d.pf.Tuning, d.pf.PCI
	for key, value := range d.want.Tunables.All() {
		desc, asked := tunable.Of(key), d.target.Tunables.Has(key)
		family, have, carried := desc.Family, shown.Values.Get(key), inventory.Tunables("").With(key, value)
		switch why := tunableMisfit(d.pf, d.count(), key, value); {
		case awaitsOwner(d.pf, key) && asked:
			d.missing = fmt.Sprintf("%s cannot have its bridge yet: %s", d.pf, why)
			continue
		case awaitsOwner(d.pf, key):
			d.unrestorable = why
			continue
		case why != "" && asked:
			d.warn(wholePF, "%s = %s is not in effect: %s", key, value, why)
			continue
		case why != "" || (family.Object != "" && awaitsLAG):
			continue
		case family.Object != "":
			carried = d.want.Tunables.Where(family.Has) // a new object starts with none of them
		default:
			d.tunables = d.tunables.With(key, value)
		}
		if !shown.Families.Has(family.Name) && asked {
			d.warn(wholePF, "the inventory has no %s, so its values are not checked; run `sriovd discover -o json` with this config", family.Name)
		} else if have == value || !shown.Families.Has(family.Name) {
			continue
		}
		step := Step{
			Target: d.pf.String(), PF: address, vf: wholePF, Action: key, From: have, To: value, Impact: Live, Reason: "it takes effect at once", restore: !asked,
			work: func(w *Work) { pf := w.pf(address); pf.Tunables = pf.Tunables.Over(carried) },
		}
		cost := tunable.CostOn(d.pf, key)
		d.refusal = cmp.Or(d.refusal, d.price(&step, cost))
		if d.steps = append(d.steps, step); cost >= tunable.NewVFs && (len(d.pf.VFs) > 0 || cost == tunable.Reload) {
			anew = &step
		}
		if !desc.Kept && (shown.Values.Has(key) || family.Object != "") {
			d.replaced.Tunables = d.replaced.Tunables.With(key, have)
		}
	}
	return anew
}

// price gives a step on the whole PF the impact of its cost.
func (d *pfDiff) price(step *Step, cost tunable.Cost) (refusal error) {
	defer d.downgradeToLive(step)
	if cost == tunable.Nothing {
		return nil
	}
	joinsBridge := step.Action == tunable.Bridge && step.To != ""
	if step.Action == keyLAG || tunable.Disturbs(d.pf, step.Action) {
		for i := range d.pf.VFs {
			step.Disturbs, step.HostUse = append(step.Disturbs, &d.pf.VFs[i]), step.HostUse || d.pf.VFs[i].HostUse
		}
	}
	step.HostUse, step.Reason = step.HostUse || d.pf.HostUse, "no VF is in use"
	switch held := firstHeld(step.Disturbs); {
	case cost >= tunable.NewVFs && len(d.pf.VFs) > 0:
		step.Impact, step.Reason = Drain, "it costs "+cost.String()
	case held != "":
		step.Impact, step.Reason = Drain, "it drops the link, and "+held
	}
	if d.pf.HostUse {
		step.Impact, step.WholeNode, step.Reason = Drain, true, "the link can drop, and the host uses it"+via(d.pf.HostVia)
	}
	if d.lostItsVFs() && d.Applied.PFs[d.pf.PCI].Tunables.Get(step.Action) == step.To {
		step.Impact, step.WholeNode, step.Reason = Live, false, "the PF came back without what was applied"
		return nil
	}
	if d.pf.HostUse && (cost == tunable.Reload || joinsBridge) && d.Applied.PFs[d.pf.PCI].Tunables.Get(step.Action) != step.To {
		refusal = d.refuse("changing "+step.Action, "it"+via(d.pf.HostVia))
	}
	for _, vf := range step.Disturbs {
		if cost >= tunable.NewVFs {
			refusal = cmp.Or(refusal, d.guardHostVF(step, vf, "destroying"))
		}
	}
	return refusal
}

// remakeWork is for a PF whose VFs are made anew. Its link may be replaced meanwhile, so it gets all its values again.
func (d *pfDiff) remakeWork(cause *Step, awaitsLAG bool) {
	if d.tunables == "" && !awaitsLAG {
		return
	}
	address, count, tunables, mode := d.pf.PCI, d.count(), d.tunables, d.want.Eswitch
	for i := range d.steps {
		if own := d.steps[i].work; d.steps[i].ID() == cause.ID() {
			d.steps[i].work = func(w *Work) {
				pf := w.pf(address)
				pf.NumVFs, pf.Remake, pf.LeaveUnbound, pf.Tunables = &count, true, awaitsLAG, pf.Tunables.Over(tunables)
				if mode != nil && *mode == inventory.Switchdev {
					pf.Eswitch, pf.TCOffload = mode, new(true)
				}
				own(w)
			}
		}
	}
}

// fitVFTunables returns those that a VF can have, and those that a change brings in. Resolve lets such a value pass
// only while there is no VF to check it against. To drop it later would count it as applied, so the driver gets to refuse it.
func (d *pfDiff) fitVFTunables(want VF, index int, hasLink bool) inventory.Tunables {
	return want.Tunables.Where(func(key string) bool {
		value, asked := want.Tunables.Get(key), d.target.VFs[index].Tunables.Has(key)
		why := vfTunableMisfit(d.pf, key, value)
		if onLink(key) && !hasLink {
			why = `the VF has no link; set driver = "kernel" for it`
		} else if onLink(key) && asked && d.Applied.PFs[d.pf.PCI].VFs[index].Tunables.Get(key) != value {
			return true
		}
		if why != "" && asked {
			d.warn(index, "%s = %s is not in effect: %s", key, value, why)
		}
		return why == ""
	})
}

func (d *pfDiff) vfTunableStep(index int, key, from, to string) Step {
	address := d.pf.PCI
	return Step{
		Target: d.pf.Name, PF: address, vf: index, Action: key, From: from, To: to,
		work: func(w *Work) { vf := w.vf(address, index); vf.Tunables = vf.Tunables.With(key, to) },
	}
}

// vf returns the entry for a VF, which is the last of its PF's or new.
func (w *Work) vf(address inventory.PFAddress, index int) *change.VF {
	pf := w.pf(address)
	if len(pf.VFs) == 0 || pf.VFs[len(pf.VFs)-1].Index != index {
		pf.VFs = append(pf.VFs, change.VF{Index: index})
	}
	return &pf.VFs[len(pf.VFs)-1]
}

// tuneNewVF returns the originals of what it sets. Nobody has seen them, so they are whatever a rebind brings.
func (d *pfDiff) tuneNewVF(cause *Step, index int, want VF, awaitsLAG bool) (originals inventory.Tunables) {
	for key, value := range d.fitVFTunables(want, index, !want.onVFIO()).All() {
		if originals = originals.With(key, tunable.Default); !awaitsLAG || !onLink(key) {
			step := d.vfTunableStep(index, key, "", value)
			step.Impact, step.Reason, step.restore = cause.Impact, "a new VF", cause.restore
			d.steps = append(d.steps, step)
		}
	}
	return originals
}

// vfTuning plans the tunables of a VF that stays.
type vfTuning struct {
	*pfDiff
	vf        *inventory.VF
	want      inventory.Tunables
	originals inventory.Tunables
}

// stepsOf returns the steps that need a rebind, or else the others. A new link starts with the defaults.
func (t *vfTuning) stepsOf(rebinding, newLink bool) (steps Steps) {
	vf, applied := t.vf, t.Applied.PFs[t.pf.PCI].VFs[t.vf.Index].Tunables
	for key, value := range t.want.All() {
		have, known := vf.Tuning.Values.Lookup(key)
		asked := t.target.VFs[vf.Index].Tunables.Has(key)
		switch {
		case rebinding != (!onLink(key) || value == tunable.Default):
			continue
		case vf.InUse && onLink(key) && asked:
			// Its link is out of sight, so only the config can have changed.
			if t.Programmed || applied.Get(key) == value {
				continue
			}
		case newLink || (onLink(key) && vf.InUse):
		case have == value || (!known && vfTunableMisfit(t.pf, key, value) == ""):
			continue
		}
		step := t.vfTunableStep(vf.Index, key, have, value)
		step.Disturbs, step.HostUse, step.restore, step.Impact, step.Reason = []*inventory.VF{vf}, vf.HostUse, !asked, Live, "the VF is idle"
		switch {
		case vf.InUse:
			step.Impact, step.Reason = Drain, WhoHolds(vf)
		case vf.HostUse && tunable.Of(key).Cost > tunable.Nothing:
			step.Impact, step.WholeNode, step.Reason = Drain, true, fmt.Sprintf("the link can drop, and the host uses VF %d%s", vf.Index, via(vf.HostVia))
		}
		if rebinding {
			t.refusal = cmp.Or(t.refusal, t.guardHostVF(&step, vf, "rebinding"))
		}
		t.downgradeToLive(&step)
		if steps = append(steps, step); asked {
			t.originals = t.originals.With(key, cmp.Or(have, tunable.Default))
		}
	}
	return steps
}
