package sim

import (
	"fmt"
	"slices"
	"strconv"
	"syscall"

	"github.com/sriovd/sriovd/host/kernel"
)

const (
	vfio     = "vfio-pci"
	zeroMAC  = "00:00:00:00:00:00"
	zeroGUID = "00:00:00:00:00:00:00:00"
)

type vf struct {
	pf         *pf
	address    string
	generation int // also its IOMMU group
	admin      kernel.VF
	traffic    kernel.Traffic

	driver, override string
	probes           int
	vectors          int    // 0: the default
	guid             string // as of its last bind
	link             *link
	representor      *link
	hold             *hold
}

func (v *vf) String() string {
	return fmt.Sprintf("VF %d (%s) of %s", v.admin.Index, v.address, v.pf.card.Name)
}

// disturb notes that something was done to a VF, which is a violation if it is held.
func (m *Machine) disturb(v *vf, what string) {
	if v.hold != nil {
		m.violations = append(m.violations, fmt.Sprintf("%s was %s while %s held it", v, what, v.hold.by))
	}
}

func (v *vf) open() bool { return v.hold != nil && v.driver == vfio }

func (s *seam) readNumVFs(p *pf) (string, error) {
	err := s.block(func() bool { return p.busy })
	return strconv.Itoa(len(p.vfs)) + "\n", err
}

func (s *seam) writeNumVFs(p *pf, value string) error {
	m := s.m
	count, err := strconv.ParseUint(value, 0, 16)
	if err != nil {
		return syscall.EINVAL
	}
	if int(count) > p.card.TotalVFs {
		return syscall.ERANGE
	}
	if err := s.block(func() bool { return p.busy }); err != nil {
		return err
	}
	p.busy = true
	defer func() { p.busy = false }()
	if err := s.block(func() bool { return p.hung }); err != nil {
		return err
	}
	switch {
	case int(count) == len(p.vfs):
		return nil
	case p.link == nil:
		return syscall.ENOENT
	case count != 0 && len(p.vfs) > 0:
		return syscall.EBUSY
	case p.card.Model == BNXT && !p.link.Up:
		return nil // the driver only logs its refusal
	case count != 0 && p.noMMIO && !slices.Contains(m.options("pci"), "realloc") && !slices.Contains(m.options("pci"), "realloc=on"):
		return syscall.ENOMEM
	case count != 0 && p.card.Model == ICE && p.switchdev && m.isBridgePort(p.link):
		return syscall.EINVAL
	case count != 0 && p.refused["num_vfs"] != 0:
		return p.refused["num_vfs"]
	}
	for _, v := range p.vfs {
		m.disturb(v, "destroyed")
	}
	if err := s.block(func() bool { return slices.ContainsFunc(p.vfs, (*vf).open) }); err != nil {
		return err
	}
	if p.link == nil {
		return syscall.ENOENT
	}
	m.destroyVFs(p)
	for index := range int(count) {
		m.createVF(p, index)
	}
	p.advertisePause()
	m.dropCarrier(p)
	return nil
}

func (m *Machine) createVF(p *pf, index int) {
	v := &vf{pf: p, address: p.vfAddress(index), generation: m.nextID()}
	v.admin = kernel.VF{Index: index, MAC: zeroMAC, VLAN: kernel.VLAN{Proto: kernel.Proto8021Q}}
	if p.card.Model == MLX5InfiniBand {
		v.admin.NodeGUID, v.admin.PortGUID = zeroGUID, zeroGUID
	} else {
		v.admin.Trust, v.admin.SpoofCheck = new(false), new(p.card.Model != MLX5)
	}
	p.vfs = append(p.vfs, v)
	m.devices[v.address] = device{vf: v}
	m.uevent(devicePath(v.address))
	m.updateRepresentor(v)
	m.probe(v)
}

func (m *Machine) destroyVFs(p *pf) {
	gone := p.vfs
	p.vfs = nil
	for _, v := range gone {
		m.unbind(v)
		if v.representor != nil {
			m.removeLink(v.representor)
		}
		delete(m.devices, v.address)
		m.uevent(devicePath(v.address))
	}
	if p.card.Model == BNXT {
		p.switchdev = false
	}
}

func (m *Machine) updateRepresentor(v *vf) {
	if v.representor != nil {
		m.removeLink(v.representor)
		v.representor = nil
	}
	if p := v.pf; p.switchdev {
		v.representor = m.cardLink(p, p.card.Address, fmt.Sprintf("en%dr%d", v.generation, v.admin.Index), randomMAC())
		v.representor.represents = v
		v.representor.PortName = fmt.Sprintf("pf0vf%d", v.admin.Index)
		m.addLink(v.representor)
	}
}

func randomMAC() string {
	b := randomBytes(5)
	return fmt.Sprintf("ee:%02x:%02x:%02x:%02x:%02x", b[0], b[1], b[2], b[3], b[4])
}

// probe offers a VF to the drivers. That none takes it is no error.
func (m *Machine) probe(v *vf) {
	driver := v.pf.vfDriver
	if v.override != "" {
		driver = v.override
	}
	_ = m.bind(v, driver)
}

func (m *Machine) bind(v *vf, driver string) error {
	p, index := v.pf, v.admin.Index
	switch {
	case !m.isLoaded(driver), v.override != driver && (v.override != "" || driver != p.vfDriver || !p.autoprobe):
		return syscall.ENODEV
	case v.driver != "":
		return syscall.EBUSY
	}
	v.probes++
	if p.badProbes[index] > 0 {
		p.badProbes[index]--
		return syscall.EIO
	}
	if driver == vfio && !m.iommu {
		return syscall.EINVAL
	}
	v.driver = driver
	m.uevent(devicePath(v.address))
	if driver != p.vfDriver {
		return nil
	}
	if p.badStarts[index] > 0 {
		p.badStarts[index]--
		return nil
	}
	mac := v.admin.MAC
	switch {
	case p.card.Model == MLX5InfiniBand:
		v.guid, mac = v.admin.NodeGUID, v.admin.PortGUID
	case mac == zeroMAC:
		v.guid, mac = zeroGUID, randomMAC()
	default:
		v.guid = mac[:9] + "ff:fe:" + mac[9:]
	}
	v.link = m.cardLink(p, v.address, fmt.Sprintf("%sv%d", p.card.Name, index), mac)
	v.link.vf = v
	m.addLink(v.link)
	return nil
}

func (m *Machine) unbind(v *vf) {
	if v.link != nil {
		m.removeLink(v.link)
	}
	m.letGo(v)
	v.driver, v.link = "", nil
	m.reviewLAGs()
	m.uevent(devicePath(v.address))
}

func (s *seam) writeUnbind(driver, address string) error {
	d := s.m.devices[address]
	switch {
	case d.pf != nil && d.pf.link != nil && d.pf.driver == driver:
		for _, v := range d.pf.vfs {
			s.m.disturb(v, "destroyed")
		}
		s.m.unbindPF(d.pf)
	case d.vf != nil && d.vf.driver == driver:
		s.m.disturb(d.vf, "unbound")
		if err := s.block(d.vf.open); err != nil {
			return err
		}
		s.m.unbind(d.vf)
	default:
		return syscall.ENODEV
	}
	return nil
}

// writeBind serves a driver's bind file and, with no driver, drivers_probe.
func (m *Machine) writeBind(driver, address string) error {
	switch d := m.devices[address]; {
	case d.vf != nil && driver != "":
		return m.bind(d.vf, driver)
	case d.vf != nil:
		m.probe(d.vf)
	case d.pf == nil || (driver != "" && driver != d.pf.driver):
		return syscall.ENODEV
	case d.pf.link == nil && m.isLoaded(d.pf.driver):
		m.bindPF(d.pf, false)
	}
	return nil
}
