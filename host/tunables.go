package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/internal/drivers"
	"github.com/sriovd/sriovd/internal/tunable"
)

func (h *Host) device(ctx context.Context, pf *inventory.PF, link kernel.Link, table linkTable) tunable.Device {
	d := tunable.Device{Ctx: ctx, Kernel: h.kernel, Shared: &h.shared, PF: pf, Link: link.Name}
	for _, other := range table.all {
		if other.Index == link.Master && other.Kind == "bond" {
			d.Bond = other.Name
		}
	}
	return d
}

// observeTuning adds the families that were asked for.
func (s *survey) observeTuning(pf *inventory.PF) {
	d := s.device(s.ctx, pf, s.links.byName[pf.Name], s.links)
	if d.Bond != "" {
		state, err := s.read(mlx5Debug + "/" + string(pf.PCI) + "/lag/state")
		pf.LAGInactive = err == nil && state != "active"
	}
	if len(s.query.Tunables) > 0 && pf.Name != "" {
		pf.Tuning = tunable.Observe(d, s.query.Tunables)
	}
	for i := 0; i < len(pf.VFs) && len(s.query.VFTunables) > 0; i++ {
		d.VF, d.Link = pf.VFs[i].PCI, pf.VFs[i].Name
		pf.VFs[i].Tuning = tunable.Observe(d, s.query.VFTunables)
	}
}

// ownDevice looks the link up again, since the calls go by a name that udev may just have changed.
func (w *pfWork) ownDevice() (tunable.Device, error) {
	table, err := w.linkTable()
	if err == nil {
		err = w.findLink()
	}
	return w.device(w.ctx, &w.pf, w.link, table), err
}

// sortTunables finds what is to be written before the VFs are made, and what that costs.
func (w *pfWork) sortTunables() error {
	if w.want.Tunables == "" {
		return nil
	}
	d, err := w.ownDevice()
	if err != nil {
		return err
	}
	w.pf.Eswitch, w.pf.Tuning = w.eswitch(w.pf.PCI), tunable.Observe(d, tunable.AddFamilies(nil, w.want.Tunables))
	w.early = w.want.Tunables.Where(func(key string) bool {
		setting := tunable.Of(key)
		return setting.BeforeVFs || tunable.CostOn(&w.pf, key) == tunable.Reload || (setting.Family.Name == tunable.Pause && w.has(drivers.PauseBeforeReset))
	})
	for key := range tunable.Differing(w.early, w.pf.Tuning).All() {
		w.earlyCost = max(w.earlyCost, tunable.CostOn(&w.pf, key))
	}
	return nil
}

// tuneEarly writes what needs the VFs gone. The caller puts the eswitch mode back.
func (w *pfWork) tuneEarly() error {
	if w.earlyCost < tunable.Reload {
		return w.tune(w.early)
	}
	if err := w.setEswitch(new(inventory.Legacy)); err != nil {
		return err
	}
	// What belongs to the link would end with it, so the reload goes first.
	onLink := w.early.Where(func(key string) bool { return tunable.Of(key).Family.OnLink })
	before := w.link
	if err := errors.Join(w.tune(w.early.Without(onLink)), w.regainLink(before)); err != nil {
		return err
	}
	return w.tune(onLink)
}

func (w *pfWork) tune(want inventory.Tunables) error {
	if want == "" {
		return nil
	}
	d, err := w.ownDevice()
	if err != nil {
		return err
	}
	return tunable.Set(d, want, func(changes inventory.Tunables) error {
		w.say("setting %s", tunable.Describe(changes))
		if slices.ContainsFunc(changes.Keys(), func(key string) bool { return tunable.Disturbs(&w.pf, key) }) {
			return w.guard(w.vfs...)
		}
		return nil
	})
}

func (w *pfWork) vfDevice(vf *vfWork, link string) tunable.Device {
	d := w.device(w.ctx, &w.pf, w.link, linkTable{})
	d.VF, d.Link = vf.address, link
	return d
}

// unboundTunables returns what a VF lacks and takes only without a driver, and whether it needs a new link to get a default back.
func (w *pfWork) unboundTunables(vf *vfWork) (lacking inventory.Tunables, relink bool) {
	for key, value := range vf.Tunables.All() {
		if tunable.Of(key).Family.OnLink {
			relink = relink || (value == tunable.Default && !w.fresh)
		} else {
			lacking = lacking.With(key, value)
		}
	}
	if lacking == "" {
		return "", relink
	}
	return tunable.Differing(lacking, tunable.Observe(w.vfDevice(vf, ""), tunable.AddFamilies(nil, lacking))), relink
}

func (w *pfWork) tuneVF(vf *vfWork, link string, want inventory.Tunables) error {
	err := tunable.Set(w.vfDevice(vf, link), want, func(inventory.Tunables) error { return w.guard(vf.address) })
	if err != nil && !errors.Is(err, ErrInUse) {
		return fmt.Errorf("VF %d: %w", vf.Index, err)
	}
	return err
}

// linkTunables are those that a VF gets once it has a link.
func (vf *vfWork) linkTunables() inventory.Tunables {
	return vf.Tunables.Where(func(key string) bool { return tunable.Of(key).Family.OnLink && vf.Tunables.Get(key) != tunable.Default })
}

// flash writes firmware, card by card.
func (h *Host) flash(ctx context.Context, firmware map[inventory.PFAddress]inventory.Tunables) (errs []error) {
	cards := map[string][]tunable.Port{}
	for _, address := range slices.Sorted(maps.Keys(firmware)) {
		vendor, _ := h.read(devicePath(address, "vendor")) // without it, the write is refused
		pf := &inventory.PF{PCI: address, Vendor: strings.TrimPrefix(vendor, "0x")}
		cards[address.Card()] = append(cards[address.Card()], tunable.Port{Device: h.device(ctx, pf, kernel.Link{}, linkTable{}), Want: firmware[address]})
	}
	for _, card := range slices.Sorted(maps.Keys(cards)) {
		if ctx.Err() == nil {
			errs = append(errs, failure("the firmware of "+card, tunable.Flash(cards[card])))
		}
	}
	return errs
}
