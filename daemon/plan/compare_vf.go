package plan

import (
	"cmp"
	"slices"

	"github.com/sriovd/sriovd/host/inventory"
)

// createVFs plans the VFs of a PF whose old ones, if any, are about to go.
func (d *pfDiff) createVFs(cause *Step, originals PF, awaitsLAG bool) {
	if originals.NumVFs == nil {
		originals.NumVFs, originals.Replaced = new(len(d.pf.VFs)), d.existingVFs(originals)
		if d.want.NumVFs != nil { // otherwise they stay another tool's, and only the mode was asked for
			d.replaced.NumVFs, d.replaced.Replaced = originals.NumVFs, originals.Replaced
		}
	}
	// At their original count, VFs get back what they had and the target does not mention.
	var former PF
	if *originals.NumVFs == d.count() {
		former.VFs = originals.Replaced
	}
	limits := PF{MTU: cmp.Or(d.want.MTU, &d.pf.MTU), VFs: d.target.VFs}
	fields, fresh, wanted := vfFields(), freshVF(d.pf), vfsOver(d.target.VFs, former.beside(limits).VFs)
	for index := range d.count() {
		want, target := d.withIdentity(d.fitVF(wanted[index], index, nil), index, nil), d.target.VFs[index]
		original := former.VFs[index]
		replaced := original
		strip(fields, &replaced, &want) // what is left does not fit beside the target, and comes back after it
		fill(fields, &original, &fresh)
		for _, f := range fields {
			if !f.isSet(&want) || (f.key == keyMTU && want.onVFIO()) {
				continue
			}
			step := d.vfStep(f, index, &want)
			step.Impact, step.Reason, step.restore = cause.Impact, "a new VF", cause.restore
			if f.key == keyResource {
				step.To, step.work = want.Offer.name(), nil // the offer follows the VF, and is listed only for people
			}
			if !awaitsLAG || (f.key != keyDriver && f.key != keyMTU) {
				d.steps = append(d.steps, step)
			}
			if f.key != keyResource && f.isSet(&target) && !f.same(&want, &original) {
				f.take(&replaced, &original)
			}
		}
		replaced.Tunables = d.tuneNewVF(cause, index, target, awaitsLAG)
		d.replaced.VFs[index] = replaced
	}
}

// existingVFs notes what sets the present VFs apart from fresh ones, as they were before sriovd touched them.
func (d *pfDiff) existingVFs(originals PF) map[int]VF {
	fields, fresh, all := vfFields(), freshVF(d.pf), map[int]VF{}
	for i := range d.pf.VFs {
		vf, original := restorable(observedVF(&d.pf.VFs[i])), originals.VFs[i]
		if d.pf.VFs[i].InUse {
			vf = VF{Driver: vf.Driver} // the rest is its pod's
		}
		fill(fields, &original, &vf)
		original.Tunables = "" // they end with the VF
		for _, f := range fields {
			if f.same(&original, &fresh) {
				f.take(&original, &VF{})
			}
		}
		if strip(fields, &original, &VF{}) {
			all[i] = original
		}
	}
	return all
}

// restorable drops the values that cannot be set again.
func restorable(vf VF) VF {
	if !vf.onVFIO() && *vf.Driver != inventory.KernelDriver {
		vf.Driver = nil
	}
	if vf.MAC != nil && isZero(*vf.MAC) {
		vf.MAC = nil
	}
	if vf.GUID != nil && isZero(*vf.GUID) {
		vf.GUID = nil
	}
	return vf
}

// adjustVFs plans the VFs that stay.
func (d *pfDiff) adjustVFs(awaitsLAG bool) {
	fields := vfFields()
	for i := range d.pf.VFs {
		if vf := &d.pf.VFs[i]; vf.Driver != "" || !awaitsLAG {
			d.adjustVF(fields, vf)
		}
	}
}

func (d *pfDiff) adjustVF(fields []field[VF], vf *inventory.VF) {
	seen, target, asked := observedVF(vf), d.target.VFs[vf.Index], d.want.VFs[vf.Index]
	want := d.fitVF(asked, vf.Index, vf)
	d.checkShown(want, vf)
	want = d.withIdentity(want, vf.Index, vf)
	if want.VLANQoS == nil && !vf.InUse && takesTagAway(target, seen) {
		// The kernel sets the two together, and a priority that is left over keeps the tag, or is refused.
		want.VLANQoS, target.VLANQoS = new(0), new(0)
	}
	applied := d.Applied.PFs[d.pf.PCI].VFs[vf.Index]
	if d.checkLink(vf) {
		seen.Driver, want.Driver = new(linkless), cmp.Or(want.Driver, new(inventory.KernelDriver))
	}
	if *seen.Driver == unbound && (d.target.NumVFs != nil || want.MAC != nil || want.GUID != nil) {
		// sriovd made it or rebinds it, so it owes it a driver.
		want.Driver = cmp.Or(want.Driver, new(inventory.KernelDriver))
	}
	if *cmp.Or(want.Driver, seen.Driver) != inventory.KernelDriver {
		want.MTU = nil
	}
	// A new link starts at the default MTU, whoever set the old one's.
	losesMTU := seen.MTU != nil && *seen.MTU != *freshVF(d.pf).MTU

	// A pod may have moved it to vfio-pci for a while.
	hasLink := *cmp.Or(want.Driver, seen.Driver) == inventory.KernelDriver || (vf.InUse && want.Driver == nil)
	tuning := vfTuning{pfDiff: d, vf: vf, want: d.fitVFTunables(want, vf.Index, hasLink)}
	steps := tuning.stepsOf(true, false)
	var replaced VF
	rebinds := len(steps) > 0
	// Kata Containers moves its pod's VF to vfio-pci, and back when the pod ends.
	lent := seen.onVFIO() && !vf.HeldByHost
	offered := d.givenAs(vf, want.Offer, applied.Offer)
	for _, f := range fields {
		restore := !f.isSet(&target) && f.isSet(&asked)
		if f.key == keyMTU && rebinds && losesMTU && want.MTU == nil {
			if replaced.MTU = seen.MTU; !want.onVFIO() && *seen.MTU <= *cmp.Or(d.want.MTU, &d.pf.MTU) {
				want.MTU, replaced.MTU, restore = seen.MTU, nil, steps[0].restore
			}
		}
		switch {
		case f.key == keyResource:
			if d.Programmed || !renamed(offered, want.Offer) {
				continue
			}
		case vf.InUse && (f.key != keyDriver || lent) && !restore:
			// What its CNI plugin sets is not drift, so only the config can have changed.
			changed := (f.differs(&want, &applied) || d.leftOver(f, vf.Index, &want, &seen)) && !f.same(&want, &seen)
			if d.Programmed || (!changed && (f.isSet(&applied) || !f.differs(&want, &seen))) {
				continue
			}
		case vf.InUse && restore && f.key != keyDriver && f.isSet(&want) && !d.undoing:
			// What shows now may be its CNI plugin's, which will put sriovd's value back.
		case f.key == keyMTU && f.isSet(&want) && (rebinds || (vf.InUse && restore)):
			// A new link starts at the default, and a pod's link cannot be read.
		case !f.differs(&want, &seen):
			continue
		}
		step := d.vfStep(f, vf.Index, &want)
		step.From, step.Disturbs, step.HostUse, step.restore = f.show(&seen), []*inventory.VF{vf}, vf.HostUse, restore
		step.Impact, step.Reason = Live, "the VF is idle"
		if f.key == keyResource {
			step.Kind, step.From, step.To, step.work = Reoffer, offered.name(), want.Offer.name(), nil
		}
		switch {
		case vf.InUse:
			step.Impact, step.Reason = Drain, WhoHolds(vf)
		case f.key == keyDriver && *seen.Driver == unbound:
			step.Reason = "the VF has no driver"
		case f.key == keyDriver && *seen.Driver == linkless:
			step.Reason = "the VF has no link, and is bound once more"
		case f.key == keyDriver:
			step.Impact, step.Reason = Drain, "a new driver takes the VF from its old one"
		}
		if f.key == keyDriver || f.key == keyMAC || f.key == keyGUID {
			rebinds = true
			d.refusal = cmp.Or(d.refusal, d.guardHostVF(&step, vf, "rebinding"))
		}
		d.downgradeToLive(&step)
		steps = append(steps, step)
		if !vf.InUse && f.isSet(&target) {
			f.take(&replaced, new(restorable(observedVF(vf))))
		}
	}
	steps = append(steps, tuning.stepsOf(false, rebinds)...)
	replaced.Tunables = tuning.originals
	// They are carried out together or not at all.
	for i := range steps {
		steps[i].Impact = steps.Impact()
	}
	d.steps = append(d.steps, steps...)
	if len(steps) > 0 {
		d.replaced.VFs[vf.Index] = replaced
	}
}

func takesTagAway(want, seen VF) bool {
	return want.VLAN != nil && *want.VLAN == 0 && seen.VLAN != nil && *seen.VLAN != 0
}

// leftOver reports whether a held VF has an abandoned target's value, or may have where that cannot be read.
func (d *pfDiff) leftOver(f field[VF], index int, want, seen *VF) bool {
	return slices.ContainsFunc(d.Undo.Abandoned, func(target State) bool {
		given := target.PFs[d.pf.PCI].VFs[index]
		return f.differs(want, &given) && (f.same(seen, &given) || (d.undoing && !f.isSet(seen)))
	})
}

func (d *pfDiff) vfStep(f field[VF], index int, want *VF) Step {
	address := d.pf.PCI
	return Step{
		Target: d.pf.Name, PF: address, vf: index, Action: f.key, To: f.show(want),
		work: func(w *Work) {
			entry := w.vf(address, index)
			vf := VF{Driver: entry.Driver, VFAttrs: entry.VFAttrs}
			f.take(&vf, want)
			entry.Driver, entry.VFAttrs = vf.Driver, vf.VFAttrs
		},
	}
}
