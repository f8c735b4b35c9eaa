package sim

import (
	"fmt"
	"net/netip"

	"github.com/sriovd/sriovd/host/kernel"
)

// Layer is a link that is built on another.
type Layer string

// The layers.
const (
	Bond   Layer = "bond"
	VLAN   Layer = "vlan"
	Bridge Layer = "bridge"
)

type hostUse struct {
	prefix netip.Prefix
	route  bool
	layers []Layer
}

// AddHostAddress gives the host an address such as "192.0.2.7/24" on a PF, or on
// layers over it, lowest first. It comes back with the PF's link, as a network manager would see to.
func (m *Machine) AddHostAddress(pf, prefix string, layers ...Layer) {
	m.usePF(pf, hostUse{prefix: netip.MustParsePrefix(prefix), layers: layers})
}

// AddHostRoute is like AddHostAddress, for a route with no address.
func (m *Machine) AddHostRoute(pf, destination string, layers ...Layer) {
	m.usePF(pf, hostUse{prefix: netip.MustParsePrefix(destination), route: true, layers: layers})
}

func (m *Machine) usePF(pf string, use hostUse) {
	defer m.lock()()
	p := m.pf(pf)
	p.uses = append(p.uses, use)
	if p.link != nil {
		m.stack(p.link, use)
	}
}

// AddHostAddressOnVF is like AddHostAddress for a VF, but goes with the VF's link.
func (m *Machine) AddHostAddressOnVF(pf string, index int, prefix string, layers ...Layer) error {
	return m.withVF(pf, index, func(v *vf) error {
		if v.link == nil || v.hold != nil {
			return fmt.Errorf("%s has no link on the host", v)
		}
		m.stack(v.link, hostUse{prefix: netip.MustParsePrefix(prefix), layers: layers})
		return nil
	})
}

// RemoveHostUse takes all addresses, routes and layers off a PF and its VFs.
func (m *Machine) RemoveHostUse(pf string) {
	defer m.lock()()
	p := m.pf(pf)
	p.uses = nil
	m.unstack(p.link)
	for _, v := range p.vfs {
		m.unstack(v.link)
	}
}

func (m *Machine) stack(l *link, use hostUse) {
	for _, layer := range use.layers {
		upper := &link{Link: kernel.Link{Name: m.freeName(string(layer)), Kind: string(layer), MAC: l.MAC, MTU: l.MTU, Up: true}}
		m.addLink(upper)
		if layer == VLAN {
			upper.Parent = l.Index
		} else {
			l.Master = upper.Index
		}
		m.linkEvent(l)
		l.uppers, l = append(l.uppers, upper), upper
	}
	if use.route {
		l.routes = append(l.routes, use.prefix)
	} else {
		l.addresses = append(l.addresses, use.prefix)
	}
}

func (m *Machine) unstack(l *link) {
	if l == nil {
		return
	}
	for _, upper := range l.uppers {
		m.removeLink(upper)
	}
	l.uppers, l.addresses, l.routes, l.Master = nil, nil, nil, 0
}

func (m *Machine) freeName(stem string) string {
	taken := map[string]bool{}
	for _, l := range m.links {
		taken[l.Name] = true
	}
	for number := 0; ; number++ {
		if name := fmt.Sprint(stem, number); !taken[name] {
			return name
		}
	}
}

// ChurnVeth adds and removes a veth, as a pod that comes and goes does.
func (m *Machine) ChurnVeth() {
	defer m.lock()()
	l := &link{Link: kernel.Link{Name: m.freeName("veth"), Kind: "veth", MAC: randomMAC(), MTU: 1500}}
	m.addLink(l)
	m.removeLink(l)
}
