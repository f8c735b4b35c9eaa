package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/cluster"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
	"github.com/sriovd/sriovd/test/sim/node"
)

const roomForAll = "rollout.max_unavailable = 3"

// newSoakingFleet has the default canary_soak, and a clock that is slow enough for a test to act within that.
func newSoakingFleet(t *testing.T) *fleet {
	f := newFleet(t)
	f.clock = node.NewClock(1)
	t.Cleanup(f.clock.Stop)
	f.soaks = true
	return f
}

func (m *member) vlan() int { return m.Machine.PF("enp1s0").VFs[0].VLAN.ID }

// soakStep is how far the clock jumps in a soak. Kubelet runs in real time, and may only now report the VFs that the change withdrew.
// One long jump would turn that moment into a lack that fails the node.
const soakStep = 10 * time.Second

// soaksFor lets time pass only while the node is being watched.
func (m *member) soaksFor(d time.Duration) {
	m.t.Helper()
	for range d / soakStep {
		m.reaches(status.Verifying, status.Soaking)
		m.passes(soakStep)
	}
}

// settlesAfterASoak lets any soak run out, in steps, and then waits until the node has settled.
func (m *member) settlesAfterASoak() {
	m.t.Helper()
	m.until("any soak is over", func() bool {
		s := m.Status()
		if s.Reason == status.Soaking {
			m.passes(soakStep)
		}
		return s.Reason == status.Configured && s.AppliedHash == m.hash
	})
	m.settles()
}

func (m *member) settlesWithNoSoak() {
	m.t.Helper()
	m.until("the config is applied", func() bool {
		s := m.Status()
		if s.Reason == status.Soaking {
			m.t.Fatalf("%s: %s", m.Name, s.Line())
		}
		return s.AppliedHash == m.hash
	})
	m.settles()
}

// canary waits until one of the nodes soaks, and returns it and the others.
func (f *fleet) canary() (*member, []*member) {
	f.t.Helper()
	at := -1
	f.nodes[0].until("a node soaks", func() bool {
		at = slices.IndexFunc(f.nodes, func(m *member) bool { return m.Status().Reason == status.Soaking })
		return at >= 0
	})
	return f.nodes[at], slices.Delete(slices.Clone(f.nodes), at, at+1)
}

func TestPromiseCanaryFirstHarmThatShowsLateStopsAtOneNode(t *testing.T) {
	for name, settings := range map[string]string{"default settings": "", "room for all": roomForAll} {
		t.Run(name, func(t *testing.T) {
			f := newSoakingFleet(t)
			good, bad := vfs(2, offered, "vlan = 10"), vfs(2, offered, "vlan = 66")
			for range 3 {
				f.boot(settings, good)
			}
			for _, m := range f.nodes {
				m.configure(settings, bad)
			}
			canary, others := f.canary()
			equal(t, "the canary is at work, with its slot", !canary.cordoned() && canary.holdsSlot(), true)
			canary.soaksFor(70 * time.Second)
			canary.goNotReady()
			canary.until("it has rolled back", func() bool { return canary.vlan() == 10 })
			canary.Kubelet().SetReady(true)
			canary.says("; rolled back")
			mentions(t, canary.reaches(status.Failed, status.SoakFailed), "fell ill", "not Ready")
			for _, m := range others {
				m.passes(24 * time.Hour)
				m.reaches(status.Waiting, "")
				equal(t, "VLAN of "+m.Name, m.vlan(), 10)
			}
			equal(t, "the canary keeps its slot", canary.holdsSlot(), true)
			for _, m := range append(others, canary) {
				m.configure(settings, good)
				m.settles()
			}
		})
	}
}

func TestPromiseCanaryFirstAProvenChangeAndItsRevertNeedNoOther(t *testing.T) {
	f := newSoakingFleet(t)
	before, after := vfs(2, offered), vfs(3, offered)
	a, b := f.boot(roomForAll, before), f.boot(roomForAll, before)
	a.configure(roomForAll, after)
	mentions(t, a.reaches(status.Verifying, status.Soaking), a.Name+` is the first to try block "enp1s0"`)
	a.until("its Node says how long is left", func() bool { return a.published().SoakEnds.After(a.clock.Now()) })
	b.configure(roomForAll, after)
	mentions(t, b.reaches(status.Waiting, status.CanaryFirst), a.Name)
	a.settlesAfterASoak()
	f.clock.Step(time.Minute) // a waiter's turn
	b.settlesWithNoSoak()
	for _, m := range f.nodes {
		m.configure(roomForAll, before)
		m.settlesWithNoSoak()
	}
	slots, pauses, err := f.admin().List(t.Context())
	kt.Must(t, err)
	equal(t, "slots and pauses", len(slots)+len(pauses), 0)
}

func TestPromiseCanaryFirstANodeThatABlockDoesNotSelectProvesNothingAboutIt(t *testing.T) {
	f := newSoakingFleet(t)
	edited := []string{vfs(2, "mtu = 9000"), vfsOn("enp2s0", 2, `node_selector = "fast"`)}
	plain, fast := f.boot(vfs(2)), f.bootWith(node.Options{Labels: map[string]string{"fast": "yes"}}, vfs(2))
	plain.configure(edited...)
	plain.settlesAfterASoak()
	fast.configure(edited...)
	mentions(t, fast.reaches(status.Verifying, status.Soaking), fast.Name+" is the first to try")
}

func TestPromiseCanaryFirstLosingTheAPIRestartsTheSoak(t *testing.T) {
	m, proxy := newSoakingFleet(t).bootBehindProxy(node.Options{}, vfs(2))
	m.configure(vfs(2, "mtu = 9000"))
	m.reaches(status.Verifying, status.Soaking)
	m.passes(80 * time.Second)
	kt.Must(t, proxy.Set(cluster.Refuse))
	m.reaches(status.Verifying, status.APIUnavailable)
	m.passes(time.Minute)
	back := m.clock.Now()
	kt.Must(t, proxy.Set(cluster.Pass))
	m.hurries("it soaks again", func() bool { return m.Status().Reason == status.Soaking })
	if left := m.Status().SoakEnds.Sub(back); left < 2*time.Minute-time.Second {
		t.Errorf("the soak ends %s after the outage", left)
	}
	m.settlesAfterASoak()
}

func TestPromiseCanaryFirstOneThatStaysCutOffUndoesAndBlocksTheChange(t *testing.T) {
	f := newSoakingFleet(t)
	a, b := f.bootFiltered(roomForAll, vfs(2)), f.bootFiltered(roomForAll, vfs(2))
	a.configure(roomForAll, vfs(2), filter(1))
	a.reaches(status.Verifying, status.Soaking)
	kt.Must(t, a.proxy.Set(cluster.Refuse))
	b.configure(roomForAll, vfs(2), filter(1))
	a.hurries("it undoes the change", func() bool { return !a.strict() })
	b.passes(24 * time.Hour)
	b.reaches(status.Waiting, status.CanaryFirst)
	equal(t, "b has the change", b.strict(), false)
}

func TestALaterNodeIsWatchedForSoak(t *testing.T) {
	f := newSoakingFleet(t)
	const settings = "rollout.soak = \"10m\"\nrollout.health_check = [\"/opt/check\"]"
	var ill atomic.Bool
	a, b := f.boot(settings, vfs(2)), f.boot(settings, vfs(2))
	for _, m := range f.nodes {
		m.Machine.Install("/opt/check", func(context.Context, ...string) ([]byte, error) {
			if ill.Load() && m.vfCount() == 3 {
				return nil, errors.New("no traffic")
			}
			return nil, nil
		})
	}
	a.configure(settings, vfs(3))
	a.settlesAfterASoak()
	b.configure(settings, vfs(3))
	mentions(t, b.reaches(status.Verifying, status.Soaking), "has to stay healthy")
	b.passes(5 * time.Minute)
	ill.Store(true)
	b.passes(time.Minute)
	b.says("; rolled back")
	mentions(t, b.reaches(status.Failed, status.SoakFailed), "no traffic")
}

func TestPromiseCanaryFirstNewAddressesAreAChangeToo(t *testing.T) {
	m := newSoakingFleet(t).boot(vfs(1, offered, `mac = "stable"`))
	for _, mac := range []string{"02:00:00:00:00:01", "02:00:00:00:00:02"} {
		m.configure(vfs(1, offered, fmt.Sprintf("mac = [%q]", mac)))
		m.reaches(status.Verifying, status.Soaking)
		m.settlesAfterASoak()
	}
}
