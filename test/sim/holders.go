package sim

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Holder is who takes a VF. One on vfio-pci is opened by a process; any other is moved to a network namespace.
type Holder struct {
	Pod       string // empty: the holder is outside every pod
	Process   string // its name; a host's namespace can do without one
	Namespace string // a name in /run/netns, as `ip netns add` gives; a pod's gets a CNI's
}

func (h Holder) String() string {
	switch {
	case h.Pod != "":
		return "pod " + h.Pod
	case h.Process != "":
		return "process " + h.Process
	}
	return "namespace " + h.Namespace
}

type hold struct {
	by        Holder
	pid       int
	namespace string
}

// ErrNoVF is returned by a control that names a VF which does not exist just now.
var ErrNoVF = errors.New("no such VF")

func (m *Machine) withVF(pf string, index int, do func(*vf) error) error {
	defer m.lock()()
	p := m.pf(pf)
	if index < 0 || index >= len(p.vfs) {
		return fmt.Errorf("%s VF %d: %w", pf, index, ErrNoVF)
	}
	return do(p.vfs[index])
}

// HoldVF gives a VF to a holder. It fails if the VF is missing, unbound or held.
func (m *Machine) HoldVF(pf string, index int, by Holder) error {
	return m.withVF(pf, index, func(v *vf) error {
		switch {
		case v.hold != nil:
			return fmt.Errorf("%s is held by %s", v, v.hold.by)
		case v.driver == "":
			return fmt.Errorf("%s has no driver", v)
		}
		id := m.nextID()
		v.hold = &hold{by: by, pid: 1000 + id, namespace: by.Namespace}
		t := &task{name: cmp.Or(by.Process, "app"), cgroup: "/system.slice/app.service"}
		if by.Pod != "" {
			t.cgroup = fmt.Sprintf("/kubepods.slice/kubepods-pod%s.slice/cri-containerd-%d.scope", strings.ReplaceAll(by.Pod, "-", "_"), id)
			v.hold.namespace = cmp.Or(by.Namespace, fmt.Sprintf("cni-%08x-0000-0000-0000-000000000000", id))
		}
		if v.driver == vfio || by.Pod != "" || by.Process != "" {
			m.tasks[v.hold.pid] = t
		}
		if v.driver == vfio {
			t.opened, v.hold.namespace = "/dev/vfio/"+strconv.Itoa(v.generation), ""
			return nil
		}
		if name := v.hold.namespace; name != "" {
			id = cmp.Or(m.namespaces[name], id)
			m.namespaces[name] = id
		}
		m.leave(v.link)
		t.namespace, v.link.namespace = id, id
		return nil
	})
}

// ReleaseVF makes a VF's holder let go, if there is one. As with the real kernel, a vfio VF's release causes no event.
func (m *Machine) ReleaseVF(pf string, index int) {
	_ = m.withVF(pf, index, func(v *vf) error {
		m.letGo(v)
		return nil
	})
}

// ReleasePod lets go of every VF that a pod holds.
func (m *Machine) ReleasePod(pod string) {
	defer m.lock()()
	for _, p := range m.pfs {
		for _, v := range p.vfs {
			if v.hold != nil && v.hold.by.Pod == pod {
				m.letGo(v)
			}
		}
	}
}

func (m *Machine) letGo(v *vf) {
	held := v.hold
	if held == nil {
		return
	}
	v.hold = nil
	delete(m.tasks, held.pid)
	if l := v.link; l != nil && m.links[l.Index] == l {
		l.namespace = hostNamespace
		m.arrive(l, "move")
	}
	if id, named := m.namespaces[held.namespace]; named && len(m.linksIn(id)) == 0 {
		delete(m.namespaces, held.namespace)
	}
}
