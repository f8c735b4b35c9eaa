package daemon_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/journal"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/packaging"
	"github.com/sriovd/sriovd/test/cluster"
	kt "github.com/sriovd/sriovd/test/sim/kubelet/kubetest"
	"github.com/sriovd/sriovd/test/sim/node"
)

const patience = 120 * time.Second

var (
	rig    kt.Rig
	fleets atomic.Int32
	// startRig leaves the control plane to the first test that needs it.
	startRig = sync.OnceValue(func() (err error) {
		if rig.Cluster, err = cluster.Start(context.Background(), cluster.Options{Controllers: true, NodeGracePeriod: time.Hour}); err == nil {
			rig.Kubectl, err = kubernetes.NewForConfig(rig.Admin())
		}
		return err
	})
)

func TestMain(m *testing.M) {
	code := m.Run()
	if rig.Cluster != nil {
		rig.Stop()
	}
	os.Exit(code)
}

// fleet is one test's nodes, with a namespace for their Leases and pods, and a clock.
type fleet struct {
	t         *testing.T
	namespace string
	clock     *node.Clock
	nodes     []*member
	// soaks leaves canary_soak at its default. Other fleets have no canary, which would add minutes to each change.
	soaks bool
}

// member is a node of a fleet.
type member struct {
	*node.Node
	*fleet
	log  logBuffer
	hash string
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	kt.Must(t, startRig())
	f := &fleet{t: t, namespace: fmt.Sprintf("f%d", fleets.Add(1)), clock: node.NewClock(10)}
	t.Cleanup(f.clock.Stop)
	f.grant(f.namespace)
	return f
}

// grant makes a namespace in which sriovd may keep its Leases.
func (f *fleet) grant(namespace string) {
	kt.Must(f.t, rig.Apply(f.t.Context(), fmt.Appendf(nil, "{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace)))
	kt.Must(f.t, rig.Apply(f.t.Context(), []byte(strings.ReplaceAll(packaging.RBAC(), "namespace: sriovd", "namespace: "+namespace))))
}

// toml joins lines of config. Those that come first may be dotted keys of any table.
func (f *fleet) toml(lines []string) string {
	text := strings.Join(lines, "\n") + "\n"
	if !f.soaks {
		text = "rollout.canary_soak = \"0s\"\n" + text
	}
	if strings.Contains(text, "kubernetes.namespace") {
		return text
	}
	return fmt.Sprintf("kubernetes.namespace = %q\n%s", f.namespace, text)
}

// vfs is a block for the first PF.
func vfs(count int, more ...string) string { return vfsOn("enp1s0", count, more...) }

func vfsOn(pf string, count int, more ...string) string {
	return fmt.Sprintf("[[pf]]\nname = %q\nmatch.names = [%[1]q]\nnum_vfs = %d\n%s", pf, count, strings.Join(more, "\n"))
}

const (
	resource = "example.com/net"
	offered  = "[[pf.vfs]]\nresource = \"" + resource + "\""
)

func argument(arg string) string { return fmt.Sprintf("[[kernel]]\nname = \"k\"\ncmdline = [%q]", arg) }

// add makes a node that is switched off.
func (f *fleet) add(o node.Options, lines ...string) *member {
	m := &member{fleet: f}
	o.Name, o.Cluster, o.Clock, o.Log = cmp.Or(o.Name, fmt.Sprintf("%s-%c", f.namespace, 'a'+len(f.nodes))), rig.Cluster, f.clock, &m.log
	var err error
	m.Node, err = node.New(o)
	kt.Must(f.t, err)
	f.nodes = append(f.nodes, m)
	f.t.Cleanup(func() {
		m.Close()
		if violations := m.Machine.Violations(); len(violations) > 0 {
			f.t.Errorf("%s: a VF in use was disturbed: %v", m.Name, violations)
		}
		if f.t.Failed() {
			f.t.Logf("%s:\n%s", m.Name, m.log.String())
		}
	})
	if len(lines) > 0 {
		m.configure(lines...)
	}
	return m
}

// boot makes a node and waits until it is configured and Ready.
func (f *fleet) boot(lines ...string) *member { return f.bootWith(node.Options{}, lines...) }

func (f *fleet) bootWith(o node.Options, lines ...string) *member {
	m := f.add(o, lines...)
	m.PowerOn()
	m.settles()
	return m
}

// bootBehindProxy is boot for a node that can lose the API server.
func (f *fleet) bootBehindProxy(o node.Options, lines ...string) (*member, *cluster.Proxy) {
	proxy, err := rig.NewProxy()
	kt.Must(f.t, err)
	f.t.Cleanup(proxy.Close)
	o.Kubeconfig.Server = proxy.URL()
	return f.bootWith(o, lines...), proxy
}

func (m *member) configure(lines ...string) {
	m.t.Helper()
	text := m.toml(lines)
	settings, err := config.Parse([]config.Source{{Name: "config.toml", Text: text}})
	kt.Must(m.t, errors.Join(err, m.WriteConfig(text)))
	m.hash = settings.Hash
	m.Reload()
}

func (m *member) until(what string, holds func() bool) {
	m.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s := m.Status()
			m.t.Fatalf("%s: waited in vain until %s; it says %s (%s)", m.Name, what, s.Line(), s.Reason)
		}
	}
}

// reaches waits until the daemon, having read the latest config, is in a phase for a reason. It returns the message.
func (m *member) reaches(phase status.Phase, reason status.Reason) string {
	m.t.Helper()
	var s status.Status
	m.until(fmt.Sprintf("it is %s (%s)", phase, reason), func() bool {
		s = m.Status()
		return s.Phase == phase && s.Reason == cmp.Or(reason, s.Reason) && s.ConfigHash == m.hash
	})
	return s.Message
}

// says waits until the status or one of its warnings holds a text.
func (m *member) says(text string) {
	m.t.Helper()
	m.until(fmt.Sprintf("it says %q", text), func() bool {
		s := m.Status()
		return slices.ContainsFunc(append(s.Warnings, s.Message), func(line string) bool { return strings.Contains(line, text) })
	})
}

// settles waits until the latest config is applied and the cluster knows, and checks that nothing is left held.
func (m *member) settles() {
	m.t.Helper()
	m.until("the config is applied", func() bool {
		s := m.Status()
		if s.Reason != status.Configured || s.AppliedHash != m.hash || s.Operation != "" {
			return false
		}
		published := m.published()
		return published.Reason == status.Configured && published.AppliedHash == m.hash && m.object().Status.NodeInfo.BootID == m.Machine.BootID()
	})
	if m.holdsSlot() || m.object().Annotations["sriovd.io/cordoned"] != "" {
		m.t.Errorf("%s is idle, but has a slot or the mark of a cordon", m.Name)
	}
}

// passes lets time go by, and waits until the daemon has taken a whole turn since.
func (m *member) passes(d time.Duration) {
	m.t.Helper()
	m.clock.Step(d)
	for range 3 {
		m.Reload()
		m.until("the daemon has ended its turn", func() bool { return !m.Reloading() })
	}
}

// stored is what the journal holds, or nothing while it cannot be read.
func (m *member) stored() journal.State {
	contents, _ := journal.Read(m.Machine)
	return contents.State
}

func (m *member) vfCount() int { return len(m.Machine.PF("enp1s0").VFs) }

// generation changes whenever the first PF's VFs are made anew.
func (m *member) generation() int {
	if all := m.Machine.PF("enp1s0").VFs; len(all) > 0 {
		return all[0].Generation
	}
	return -1
}

func (m *member) runsWith(arg string) bool {
	return slices.Contains(strings.Fields(m.Machine.Cmdline()), arg)
}

func (m *member) willBootWith(arg string) bool {
	next, err := m.Bootloader.Next(m.Machine)
	kt.Must(m.t, err)
	return slices.Contains(strings.Fields(next), arg)
}

// once runs an action in place of the first side effect whose description holds a text.
func (m *member) once(text string, action func(do func() error) error) (happened func() bool) {
	var taken, done atomic.Bool
	m.SetHook(func(effect string, do func() error) error {
		if !strings.Contains(effect, text) || taken.Swap(true) {
			return do()
		}
		defer done.Store(true)
		return action(do)
	})
	return done.Load
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}
