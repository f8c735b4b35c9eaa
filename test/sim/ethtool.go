package sim

import (
	"fmt"
	"maps"
	"syscall"

	"github.com/safchain/ethtool"

	"github.com/sriovd/sriovd/host/kernel"
)

// tuning is a link's ethtool values. They end with it.
type tuning struct {
	ring            ethtool.Ring
	channels        ethtool.Channels
	coalesce        ethtool.Coalesce
	pause           ethtool.Pause
	features, flags map[string]bool
	fec             uint32 // 0: the driver has none
	// advertisesPause is what igb told its PHY at the last new VF count. Setting pause does not change it.
	advertisesPause bool
}

const fixedFeature = "highdma"

func (l *link) card() *pf {
	if l.vf != nil {
		return l.vf.pf
	}
	return l.pf
}

func (l *link) tuned() *tuning {
	if l.tuning == nil {
		model := l.card().card.Model
		l.tuning = &tuning{
			ring:     ethtool.Ring{RxMaxPending: 4096, TxMaxPending: 4096, RxPending: 256, TxPending: 256},
			channels: ethtool.Channels{MaxCombined: 8, CombinedCount: 2},
			coalesce: ethtool.Coalesce{RxCoalesceUsecs: 3},
			features: map[string]bool{"rx-gro": true, "rx-checksum": true, fixedFeature: true},
			flags:    map[string]bool{"legacy-rx": false},
		}
		if l.pf != nil && (model == ICE || model == I40E) {
			l.tuning.flags["vf-vlan-pruning"] = false
		}
		if l.pf != nil && (model == ICE || model == MLX5) {
			l.tuning.fec = 2
		}
	}
	if l.pf != nil && l.pf.card.Model == IGB {
		l.tuning.channels.MaxCombined = map[bool]uint32{false: 8, true: 2}[len(l.pf.vfs) > 0]
		l.tuning.channels.CombinedCount = min(l.tuning.channels.CombinedCount, l.tuning.channels.MaxCombined)
	}
	return l.tuning
}

func (p *pf) advertisePause() {
	if p.card.Model == IGB {
		t := p.link.tuned()
		t.advertisesPause = t.pause.RxPause != 0
	}
}

// Renegotiate is a PF's link dropping and returning, with a partner that can pause.
func (m *Machine) Renegotiate(pf string) {
	defer m.lock()()
	l := m.pf(pf).link
	if t := l.tuned(); t.advertisesPause {
		t.pause.RxPause = 1
	}
	m.linkEvent(l)
}

// WithEthtool lends the calls of ethtool(8) to use.
func (s *seam) WithEthtool(use func(kernel.Ethtool) error) error { return use(ethtoolCalls{s}) }

type ethtoolCalls struct{ s *seam }

func (m *Machine) cardLinkNamed(name string) (*link, error) {
	for _, l := range m.links {
		if l.Name == name && l.namespace == hostNamespace && l.card() != nil {
			return l, nil
		}
	}
	return nil, syscall.ENODEV
}

func readTuning[T any](e ethtoolCalls, name string, get func(*tuning) T) (T, error) {
	return call(e.s, "read ethtool of "+name, func() (value T, err error) {
		l, err := e.s.m.cardLinkNamed(name)
		if err == nil {
			value = get(l.tuned())
		}
		return value, err
	})
}

// write resets the PF, and so its VFs, if the change drops the link.
func (e ethtoolCalls) write(name, what string, drops bool, set func(*link, *tuning) error) error {
	return e.s.effect(fmt.Sprintf("set %s ethtool %s", name, what), func() error {
		l, err := e.s.m.cardLinkNamed(name)
		if err != nil {
			return err
		} else if refusal := l.card().refused["ethtool"]; refusal != 0 {
			return refusal
		}
		if err := set(l, l.tuned()); err != nil || !drops || l.pf == nil {
			return err
		}
		for _, v := range l.pf.vfs {
			e.s.m.disturb(v, "reset by new "+what+" on its PF")
		}
		e.s.m.dropCarrier(l.pf)
		return nil
	})
}

func (e ethtoolCalls) GetRing(name string) (ethtool.Ring, error) {
	return readTuning(e, name, func(t *tuning) ethtool.Ring { return t.ring })
}

// SetRing rounds up to a multiple of 8, as Intel's drivers do.
func (e ethtoolCalls) SetRing(name string, r ethtool.Ring) (ethtool.Ring, error) {
	return r, e.write(name, "rings", true, func(_ *link, t *tuning) error {
		if r.RxPending > t.ring.RxMaxPending || r.TxPending > t.ring.TxMaxPending || r.RxMiniPending+r.RxJumboPending > 0 {
			return syscall.EINVAL
		}
		t.ring.RxPending, t.ring.TxPending = (r.RxPending+7)&^7, (r.TxPending+7)&^7
		return nil
	})
}

func (e ethtoolCalls) GetChannels(name string) (ethtool.Channels, error) {
	return readTuning(e, name, func(t *tuning) ethtool.Channels { return t.channels })
}

func (e ethtoolCalls) SetChannels(name string, c ethtool.Channels) (ethtool.Channels, error) {
	return c, e.write(name, "channels", true, func(_ *link, t *tuning) error {
		if c.CombinedCount == 0 || c.CombinedCount > t.channels.MaxCombined || c.RxCount+c.TxCount+c.OtherCount > 0 {
			return syscall.EINVAL
		}
		t.channels.CombinedCount = c.CombinedCount
		return nil
	})
}

func (e ethtoolCalls) GetCoalesce(name string) (ethtool.Coalesce, error) {
	return readTuning(e, name, func(t *tuning) ethtool.Coalesce { return t.coalesce })
}

func (e ethtoolCalls) SetCoalesce(name string, c ethtool.Coalesce) (ethtool.Coalesce, error) {
	return c, e.write(name, "coalesce", false, func(_ *link, t *tuning) error { t.coalesce = c; return nil })
}

func (e ethtoolCalls) GetPause(name string) (ethtool.Pause, error) {
	return readTuning(e, name, func(t *tuning) ethtool.Pause { return t.pause })
}

func (e ethtoolCalls) SetPause(name string, p ethtool.Pause) (ethtool.Pause, error) {
	return p, e.write(name, "pause", true, func(_ *link, t *tuning) error { t.pause = p; return nil })
}

func (e ethtoolCalls) FeaturesWithState(name string) (map[string]ethtool.FeatureState, error) {
	return readTuning(e, name, func(t *tuning) map[string]ethtool.FeatureState {
		all := map[string]ethtool.FeatureState{}
		for feature, on := range t.features {
			all[feature] = ethtool.FeatureState{Available: feature != fixedFeature, Requested: on, Active: on}
		}
		return all
	})
}

func (e ethtoolCalls) Change(name string, features map[string]bool) error {
	return e.write(name, "features", false, func(_ *link, t *tuning) error {
		defer func() { t.features[fixedFeature] = true }()
		return setFlags(t.features, features)
	})
}

func setFlags(have, want map[string]bool) error {
	for name := range want {
		if _, known := have[name]; !known {
			return syscall.EINVAL
		}
	}
	maps.Copy(have, want)
	return nil
}

func (e ethtoolCalls) PrivFlags(name string) (map[string]bool, error) {
	return readTuning(e, name, func(t *tuning) map[string]bool { return maps.Clone(t.flags) })
}

func (e ethtoolCalls) UpdatePrivFlags(name string, flags map[string]bool) error {
	return e.write(name, "private flags", true, func(l *link, t *tuning) error {
		if prune, asked := flags["vf-vlan-pruning"]; asked && prune != t.flags["vf-vlan-pruning"] && l.pf != nil && len(l.pf.vfs) > 0 {
			return syscall.EOPNOTSUPP
		}
		return setFlags(t.flags, flags)
	})
}

func (e ethtoolCalls) FEC(name string) (uint32, error) {
	modes, err := readTuning(e, name, func(t *tuning) uint32 { return t.fec })
	if err == nil && modes == 0 {
		err = syscall.EOPNOTSUPP
	}
	return modes, err
}

func (e ethtoolCalls) SetFEC(name string, modes uint32) error {
	return e.write(name, "FEC", true, func(_ *link, t *tuning) error {
		if t.fec == 0 {
			return syscall.EOPNOTSUPP
		}
		t.fec = modes
		return nil
	})
}
