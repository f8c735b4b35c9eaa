package tunable

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/safchain/ethtool"

	"github.com/sriovd/sriovd/host/inventory"
	"github.com/sriovd/sriovd/host/kernel"
)

// Pause is the name of the family for flow control.
const Pause = "ethtool.pause"

type ethtooler interface {
	WithEthtool(use func(kernel.Ethtool) error) error
}

func ethtoolFamilies() []*Family {
	type (
		ring     = ethtool.Ring
		channels = ethtool.Channels
		coalesce = ethtool.Coalesce
		pause    = ethtool.Pause
	)
	return []*Family{
		onLink("ethtool.private_flags", PF|VF, readPrivateFlags, flagWriter(kernel.Ethtool.UpdatePrivFlags),
			&Descriptor{
				Key: "ethtool.private_flags.vf-vlan-pruning", Type: flag(), Cost: NewVFs, BeforeVFs: true,
				Doc: "ice and i40e take this flag only while they have no VFs",
			},
			&Descriptor{Key: "ethtool.private_flags.*", Type: flag(), Cost: LinkDrop, Doc: "by the names of `ethtool --show-priv-flags`"}),
		record("ethtool.channels", PF|VF, LinkDrop, kernel.Ethtool.GetChannels, kernel.Ethtool.SetChannels, []member[channels]{
			{name: "combined", doc: "queues that do both", most: igbQueues, at: func(c *channels) (_, _ *uint32) { return &c.CombinedCount, &c.MaxCombined }},
			{name: "rx", doc: "queues that only receive", at: func(c *channels) (_, _ *uint32) { return &c.RxCount, &c.MaxRx }},
			{name: "tx", doc: "queues that only send", at: func(c *channels) (_, _ *uint32) { return &c.TxCount, &c.MaxTx }},
			{name: "other", doc: "channels for other uses", at: func(c *channels) (_, _ *uint32) { return &c.OtherCount, &c.MaxOther }},
		}),
		record("ethtool.rings", PF|VF, LinkDrop, kernel.Ethtool.GetRing, kernel.Ethtool.SetRing, []member[ring]{
			{name: "rx", doc: "descriptors in a receive ring", at: func(r *ring) (_, _ *uint32) { return &r.RxPending, &r.RxMaxPending }},
			{name: "tx", doc: "descriptors in a send ring", at: func(r *ring) (_, _ *uint32) { return &r.TxPending, &r.TxMaxPending }},
			{name: "rx-mini", doc: "for small frames", at: func(r *ring) (_, _ *uint32) { return &r.RxMiniPending, &r.RxMiniMaxPending }},
			{name: "rx-jumbo", doc: "for jumbo frames", at: func(r *ring) (_, _ *uint32) { return &r.RxJumboPending, &r.RxJumboMaxPending }},
		}),
		onLink("ethtool.features", PF|VF, readFeatures, flagWriter(kernel.Ethtool.Change),
			&Descriptor{Key: "ethtool.features.*", Type: flag(), Doc: "by the kernel's names, such as `rx-gro`"}),
		record("ethtool.coalesce", PF|VF, Nothing, kernel.Ethtool.GetCoalesce, kernel.Ethtool.SetCoalesce, []member[coalesce]{
			{name: "adaptive-rx", flag: true, doc: "lets the driver choose for receiving", at: func(c *coalesce) (_, _ *uint32) { return &c.UseAdaptiveRxCoalesce, nil }},
			{name: "adaptive-tx", flag: true, doc: "and for sending", at: func(c *coalesce) (_, _ *uint32) { return &c.UseAdaptiveTxCoalesce, nil }},
			{name: "rx-usecs", doc: "the delay of a receive interrupt", at: func(c *coalesce) (_, _ *uint32) { return &c.RxCoalesceUsecs, nil }},
			{name: "tx-usecs", doc: "the delay of a send interrupt", at: func(c *coalesce) (_, _ *uint32) { return &c.TxCoalesceUsecs, nil }},
			{name: "rx-frames", doc: "frames before a receive interrupt", at: func(c *coalesce) (_, _ *uint32) { return &c.RxMaxCoalescedFrames, nil }},
			{name: "tx-frames", doc: "frames before a send interrupt", at: func(c *coalesce) (_, _ *uint32) { return &c.TxMaxCoalescedFrames, nil }},
			{name: "rx-usecs-high", doc: "on Intel's cards, the least time between interrupts", at: func(c *coalesce) (_, _ *uint32) { return &c.RxCoalesceUsecsHigh, nil }},
		}),
		record(Pause, PF, LinkDrop, kernel.Ethtool.GetPause, kernel.Ethtool.SetPause, []member[pause]{
			{name: "autoneg", flag: true, doc: "lets the link's partner decide, which overrules the next two", at: func(p *pause) (_, _ *uint32) { return &p.Autoneg, nil }},
			{name: "rx", flag: true, doc: "obeys pause frames", at: func(p *pause) (_, _ *uint32) { return &p.RxPause, nil }},
			{name: "tx", flag: true, doc: "sends them", at: func(p *pause) (_, _ *uint32) { return &p.TxPause, nil }},
		}),
		onLink("ethtool.fec", PF, readFEC, writeFEC,
			&Descriptor{Key: "ethtool.fec", Type: oneOf(fecModes()...), Cost: LinkDrop, Doc: "forward error correction"}),
	}
}

// igbQueues is what igb_get_max_rss_queues leaves a PF that has VFs.
func igbQueues(pf *inventory.PF, vfs int) int {
	switch {
	case pf.Driver != "igb" || vfs == 0:
		return 0
	case strings.HasPrefix(pf.Device, "152") && pf.Device <= "1524": // the I350
		return 1
	}
	return 2
}

// Below, a family's own read and write go by the names after its own.
type (
	linkReader func(e kernel.Ethtool, link string) (Readings, error)
	linkWriter func(e kernel.Ethtool, link string, want map[string]string) error
)

func onLink(name string, on Place, read linkReader, write linkWriter, keys ...*Descriptor) *Family {
	with := func(d Device, use func(kernel.Ethtool) error) error {
		k, err := ability[ethtooler](d)
		if err != nil {
			return err
		}
		return k.WithEthtool(use)
	}
	return &Family{
		Name: name, On: on, Keys: keys, OnLink: true,
		Read: func(d Device) (Readings, error) {
			all := Readings{}
			return all, with(d, func(e kernel.Ethtool) error {
				own, err := read(e, d.Link)
				for short, r := range own {
					all[strings.TrimSuffix(name+"."+short, ".")] = r
				}
				return err
			})
		},
		Write: func(d Device, want inventory.Tunables) error {
			own := map[string]string{}
			for key, value := range want.All() {
				own[strings.TrimPrefix(strings.TrimPrefix(key, name), ".")] = value
			}
			return with(d, func(e kernel.Ethtool) error { return write(e, d.Link, own) })
		},
	}
}

// member is one field of a record that the kernel reads and writes whole.
type member[R any] struct {
	name, doc string
	flag      bool
	// at gives the field, and that of its maximum if there is one.
	at   func(*R) (value, most *uint32)
	most func(*inventory.PF, int) int
}

func record[R any](name string, on Place, cost Cost, get func(kernel.Ethtool, string) (R, error), set func(kernel.Ethtool, string, R) (R, error), members []member[R]) *Family {
	var keys []*Descriptor
	for _, m := range members {
		d := &Descriptor{Key: name + "." + m.name, Type: count(), Cost: cost, Most: m.most, Doc: m.doc}
		if keys = append(keys, d); m.flag {
			d.Type = flag()
		}
	}
	read := func(e kernel.Ethtool, link string) (Readings, error) {
		r, err := get(e, link)
		if err != nil {
			return nil, err
		}
		all := Readings{}
		for _, m := range members {
			switch value, most := m.at(&r); {
			case m.flag:
				all[m.name] = Reading{Value: strconv.FormatBool(*value != 0)}
			case most == nil:
				all[m.name] = Reading{Value: decimal(*value)}
			case *most > 0:
				all[m.name] = Reading{Value: decimal(*value), Max: decimal(*most)}
			}
		}
		return all, nil
	}
	write := func(e kernel.Ethtool, link string, want map[string]string) error {
		r, err := get(e, link)
		if err != nil {
			return err
		}
		for _, m := range members {
			if text, asked := want[m.name]; asked {
				number, _ := strconv.ParseUint(strings.Replace(text, "true", "1", 1), 10, 32) // and false is 0
				value, _ := m.at(&r)
				*value = uint32(number)
			}
		}
		_, err = set(e, link, r)
		return err
	}
	return onLink(name, on, read, write, keys...)
}

func decimal[N uint32 | uint64](n N) string { return strconv.FormatUint(uint64(n), 10) }

func readFeatures(e kernel.Ethtool, link string) (Readings, error) {
	features, err := e.FeaturesWithState(link)
	all := Readings{}
	for name, state := range features {
		r := Reading{Value: strconv.FormatBool(state.Active)}
		if !state.Available || state.NeverChanged {
			r.Fixed = "the driver has it fixed; remove that key"
		}
		all[name] = r
	}
	return all, err
}

func readPrivateFlags(e kernel.Ethtool, link string) (Readings, error) {
	flags, err := e.PrivFlags(link)
	all := Readings{}
	for name, on := range flags {
		all[name] = Reading{Value: strconv.FormatBool(on)}
	}
	return all, err
}

func flagWriter(set func(kernel.Ethtool, string, map[string]bool) error) linkWriter {
	return func(e kernel.Ethtool, link string, want map[string]string) error {
		flags := map[string]bool{}
		for name := range maps.Keys(want) {
			flags[name] = want[name] == "true"
		}
		return set(e, link, flags)
	}
}

// fecModes are in the order of the kernel's bits, from the second on.
func fecModes() []string { return []string{"auto", "off", "rs", "baser", "llrs"} }

// readFEC takes the first bit that is set: beside auto, a driver lists the modes that it may choose.
func readFEC(e kernel.Ethtool, link string) (Readings, error) {
	bits, err := e.FEC(link)
	if err != nil {
		return nil, err
	}
	for i, mode := range fecModes() {
		if bits&(2<<i) != 0 {
			return Readings{"": {Value: mode}}, nil
		}
	}
	return Readings{"": {Value: "off"}}, nil
}

func writeFEC(e kernel.Ethtool, link string, want map[string]string) error {
	return e.SetFEC(link, 2<<max(0, slices.Index(fecModes(), want[""])))
}
