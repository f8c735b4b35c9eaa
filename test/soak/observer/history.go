package observer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

type kind int

// The API's kinds come first: a machine's event has the revision of the last write before it.
const (
	leaseWritten kind = iota
	leaseDeleted
	nodeWritten
	nodeDeleted
	releaseSent
	rebootGranted
	settingChanged
)

type event struct {
	revision int64
	kind     kind
	node     string
	lease    string
	bootID   string
	cordoned bool
	admin    string // the value of AdminAnnotation
	what     string // the setting that changed
}

func (o *Observer) translate(seen watch.Event) (e event, ours bool) {
	switch object := seen.Object.(type) {
	case *coordinationv1.Lease:
		e = event{kind: leaseWritten, lease: object.Name, node: ptr.Deref(object.Spec.HolderIdentity, "")}
		if seen.Type == watch.Deleted {
			e.kind = leaseDeleted
		}
		index, inPool := strings.CutPrefix(object.Name, o.opts.Pool+"-")
		_, err := strconv.Atoi(index)
		return e, inPool && err == nil
	case *corev1.Node:
		e = event{
			kind: nodeWritten, node: object.Name, bootID: object.Status.NodeInfo.BootID,
			cordoned: object.Spec.Unschedulable, admin: object.Annotations[AdminAnnotation],
		}
		if seen.Type == watch.Deleted {
			e.kind = nodeDeleted
		}
		return e, o.machines[object.Name] != nil
	}
	return e, false
}

// member is a node at one moment of the history.
type member struct {
	gone                     bool
	ownCordon, foreignCordon bool
	admin                    string
	// leaving is the boot that sriovd has asked to end, until the Node shows another.
	leaving string
	// reaped is set from when its slot is rightly freed as an orphan until it has given back another. It may finish its work meanwhile.
	reaped bool
}

type slot struct {
	holder string
	// released is set once the holder has asked for its deletion, and orphaned if its Node was gone at any time since it was last written.
	released, orphaned bool
}

// pool is the state that a history leads to.
type pool struct {
	size       int
	members    map[string]*member
	slots      map[string]*slot
	violations []Violation
}

// replay checks Budget in two halves: there are never more slots than allowed, and no node is cordoned,
// rebooted or changed without one. Together they bound the nodes under change, even while the pool has room.
func replay(history []event, size int) []Violation {
	p := &pool{size: size, members: map[string]*member{}, slots: map[string]*slot{}}
	for _, e := range slices.SortedStableFunc(slices.Values(history), func(a, b event) int {
		return cmp.Or(cmp.Compare(a.revision, b.revision), cmp.Compare(a.kind, b.kind))
	}) {
		if p.members[e.node] == nil {
			p.members[e.node] = &member{}
		}
		p.apply(e, p.members[e.node])
	}
	return p.violations
}

func (p *pool) apply(e event, m *member) {
	switch e.kind {
	case leaseWritten:
		old := p.slots[e.lease]
		p.slots[e.lease] = &slot{holder: e.node, released: old != nil && old.released, orphaned: m.gone}
		if old == nil && len(p.slots) > p.size {
			p.report(e, Budget, "the pool of %d has the slots %v", p.size, slices.Sorted(maps.Keys(p.slots)))
		} else if old != nil && old.holder != e.node {
			p.report(e, Budget, "slot %s was taken away from %s", e.lease, old.holder)
		}
	case leaseDeleted:
		p.free(e, m)
	case releaseSent:
		if s := p.slots[e.lease]; s != nil && s.holder == e.node {
			s.released = true
		}
	case nodeWritten:
		p.update(e, m)
	case nodeDeleted:
		*m = member{gone: true, leaving: m.leaving, reaped: m.reaped}
		for _, s := range p.slots {
			s.orphaned = s.orphaned || s.holder == e.node
		}
	case rebootGranted:
		m.leaving = e.bootID
		p.needSlot(e, "was rebooted")
	case settingChanged:
		p.needSlot(e, "got "+e.what)
	}
}

func (p *pool) free(e event, m *member) {
	s := p.slots[e.lease]
	delete(p.slots, e.lease)
	switch {
	case s == nil:
	case s.released:
		if !p.holds(e.node) && !m.ownCordon && m.leaving == "" {
			m.reaped = false
		}
	case s.orphaned:
		m.reaped = true
	default:
		p.report(e, Budget, "slot %s was taken away from %s, whose Node exists", e.lease, e.node)
	}
	if m.ownCordon {
		p.needSlot(e, "is left cordoned")
	}
	if m.leaving != "" {
		p.needSlot(e, "is left rebooting")
	}
}

func (p *pool) update(e event, m *member) {
	byAdmin := e.admin != m.admin
	m.gone, m.admin = false, e.admin
	if e.bootID != "" && e.bootID != m.leaving {
		m.leaving = ""
	}
	switch was := m.ownCordon || m.foreignCordon; {
	case e.cordoned && !was && byAdmin:
		m.foreignCordon = true
	case e.cordoned && !was:
		m.ownCordon = true
		p.needSlot(e, "was cordoned")
	case !e.cordoned:
		if m.foreignCordon && !byAdmin {
			p.report(e, Ownership, "someone else's cordon of %s was lifted", e.node)
		}
		m.ownCordon, m.foreignCordon = false, false
	}
}

func (p *pool) holds(node string) bool {
	for _, s := range p.slots {
		if s.holder == node {
			return true
		}
	}
	return false
}

func (p *pool) needSlot(e event, what string) {
	if !p.holds(e.node) && !p.members[e.node].reaped {
		p.report(e, Budget, "%s %s without a slot", e.node, what)
	}
}

func (p *pool) report(e event, promise Promise, format string, args ...any) {
	p.violations = append(p.violations, Violation{promise, fmt.Sprintf(format, args...) + fmt.Sprintf(" (revision %d)", e.revision)})
}
