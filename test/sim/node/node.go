// Package node is a whole simulated node: a machine, its systemd, a kubelet, and the real daemon on top.
package node

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"k8s.io/utils/clock"

	"github.com/sriovd/sriovd/daemon"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/systemd"
	"github.com/sriovd/sriovd/test/cluster"
	"github.com/sriovd/sriovd/test/sim"
	"github.com/sriovd/sriovd/test/sim/bootloaders"
)

// Options describe a node.
type Options struct {
	Name   string
	Labels map[string]string
	// Cluster is nil for a host with no cluster.
	Cluster *cluster.Cluster
	// Kubeconfig varies sriovd's credential, such as to put a Proxy in its way. Kubelet's goes straight to the server.
	Kubeconfig cluster.KubeconfigOptions
	// Config is the content of config.toml. If it is empty, there is no such file.
	Config string
	// Machine has two igb cards unless it names others.
	Machine sim.Config
	// Bootloader is GRUB unless set.
	Bootloader *bootloaders.Setup
	// FatalArgument is a kernel argument under which kubelet does not come up. Its unit is then in the
	// state FatalState, or else in a restart loop.
	FatalArgument string
	FatalState    *systemd.KubeletState
	// KubeletUnit is the service that runs kubelet, unless that is kubelet.service.
	KubeletUnit string
	// DeadlyArgument is a kernel argument under which a boot never reaches userspace. The machine then boots again by itself.
	DeadlyArgument string
	Clock          clock.Clock
	// Log takes the daemon's log, if it is set.
	Log io.Writer
	// WrapTransport sees each of the daemon's API requests, after the hook.
	WrapTransport func(http.RoundTripper) http.RoundTripper
	// WrapMachine stands between the daemon and its machine, which then has no kexec.
	WrapMachine func(daemon.Machine) daemon.Machine
}

// Node is one simulated node. Its methods are safe for concurrent use, also from a hook unless they say otherwise.
type Node struct {
	Name       string
	Machine    *sim.Machine
	Bootloader *bootloaders.Setup
	// Root is the real folder that holds the config, the kubeconfig and kubelet's sockets.
	Root string

	opts    Options
	log     *slog.Logger
	kubelet *agent
	wake    chan struct{}
	closed  chan struct{}
	pulses  atomic.Int64

	mu   sync.Mutex
	hook sim.Hook
	// want is what the supervisor is to bring about.
	want struct{ power, daemon, reboot, cut, close bool }
	// process is the running daemon's, or nil.
	process *process
	booting bool
	// unanswered is how many more questions about the boot systemd is to fail.
	unanswered int
	inhibitor  string
	line       string
	asked      int
	starts     []KubeletStart
	deaths     int
	kexec      kexecState
}

// KubeletStart is how the machine stood when kubelet was let go.
type KubeletStart struct {
	BootID, Cmdline string
	PFs             []sim.PFState
}

// New makes a node that is switched off.
func New(o Options) (*Node, error) {
	// A short path, since sockets' names are limited.
	root, err := os.MkdirTemp("", "node")
	if err != nil {
		return nil, err
	}
	if len(o.Machine.Cards) == 0 {
		o.Machine.Cards = sim.Cards(sim.IGB, 2)
	}
	n := &Node{
		Name: o.Name, Machine: sim.New(o.Machine), Bootloader: cmp.Or(o.Bootloader, bootloaders.GRUB("quiet")), Root: root, opts: o,
		log: slog.New(slog.DiscardHandler), wake: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	if o.Log != nil {
		n.log = slog.New(systemd.NewTextHandler(o.Log, slog.LevelDebug)).With("node", o.Name)
	}
	n.want.daemon = true
	err = errors.Join(n.Machine.ReplaceFile("/etc/machine-id", []byte(rand.Text()+"\n"), 0o444), n.Bootloader.Install(n.Machine))
	if o.Config != "" {
		err = errors.Join(err, n.WriteConfig(o.Config))
	}
	if o.Cluster != nil && err == nil {
		n.kubelet, err = newAgent(n)
		err = errors.Join(err, n.WriteKubeconfig(o.Kubeconfig))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(root))
	}
	go n.supervise()
	return n, nil
}

// ConfigPath is the node's config.toml.
func (n *Node) ConfigPath() string { return filepath.Join(n.Root, "etc/sriovd/config.toml") }

// KubeconfigPath is where the daemon finds kubelet's credential.
func (n *Node) KubeconfigPath() string { return filepath.Join(n.Root, "etc/kubernetes/kubelet.conf") }

// WriteConfig replaces config.toml. The daemon's own watcher notices, in half a second; Reload is quicker.
func (n *Node) WriteConfig(text string) error { return replace(n.ConfigPath(), []byte(text)) }

// WriteKubeconfig gives the daemon a newly issued credential.
func (n *Node) WriteKubeconfig(options cluster.KubeconfigOptions) error {
	text, err := n.opts.Cluster.NodeKubeconfig(n.Name, options)
	if err != nil {
		return err
	}
	return replace(n.KubeconfigPath(), text)
}

func replace(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(path+"~", text, 0o600); err != nil {
		return err
	}
	return os.Rename(path+"~", path)
}

// Status is what the daemon last published in this boot.
func (n *Node) Status() status.Status {
	s, _ := status.Read(n.Machine) // nothing yet is the zero Status
	return s
}

// StatusLine is what `systemctl status` would show.
func (n *Node) StatusLine() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.line
}

// Pulses counts how often the daemon has fed the watchdog.
func (n *Node) Pulses() int64 { return n.pulses.Load() }

// SetHook puts a hook around each side effect of this and later daemons. Beside the machine's
// effects there are "reboot", by kexec too, "load kernel", "unload kernel" and,
// for each write to the API, "api METHOD PATH".
func (n *Node) SetHook(hook sim.Hook) { n.change(func() { n.hook = hook }) }

// Inhibit makes logind refuse reboots on someone's account, or no longer if that is empty.
func (n *Node) Inhibit(who string) { n.change(func() { n.inhibitor = who }) }

// SilenceSystemd makes the next questions about whether this is a boot fail.
func (n *Node) SilenceSystemd(questions int) { n.change(func() { n.unanswered = questions }) }

// RebootsAsked counts the reboots that logind has granted the daemon.
func (n *Node) RebootsAsked() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.asked
}

// DeadBoots counts the boots that had Options.DeadlyArgument.
func (n *Node) DeadBoots() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.deaths
}

// KubeletStarts lists each boot that got as far as starting kubelet.
func (n *Node) KubeletStarts() []KubeletStart {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.starts[:len(n.starts):len(n.starts)]
}

// PowerOn boots the node in the background.
func (n *Node) PowerOn() { n.change(func() { n.want.power = true }) }

// Reboot reboots cleanly in the background, as an admin would.
func (n *Node) Reboot() { n.change(func() { n.want.reboot = true }) }

// PowerCut stops the daemon dead, and then boots again without what was not synced.
func (n *Node) PowerCut() { n.change(func() { n.want.cut = true; n.process.kill() }) }

// PowerOff is a power cut that lasts until PowerOn.
func (n *Node) PowerOff() {
	n.change(func() { n.want.cut, n.want.power = n.want.power, false; n.process.kill() })
}

// KillDaemon is SIGKILL: the daemon has no further effect, and systemd starts another.
func (n *Node) KillDaemon() { n.change(func() { n.process.kill() }) }

// Reload is SIGHUP.
func (n *Node) Reload() { n.change(func() { n.process.hangUp() }) }

// Reloading is true until the daemon has taken the last Reload, which it does only between turns.
func (n *Node) Reloading() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process == nil || len(n.process.reload) > 0
}

// StopDaemon is `systemctl stop`, except that it lasts across reboots. It waits, so it is not for a hook.
func (n *Node) StopDaemon() {
	var running *process
	n.change(func() { n.want.daemon, running = false, n.process })
	running.terminate()
}

// StartDaemon undoes StopDaemon.
func (n *Node) StartDaemon() { n.change(func() { n.want.daemon = true }) }

// Close switches the node off and removes its folder. It is not for a hook.
func (n *Node) Close() {
	n.change(func() { n.want.close = true; n.process.kill() })
	<-n.closed
	_ = os.RemoveAll(n.Root)
}

func (n *Node) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	select {
	case n.wake <- struct{}{}:
	default:
	}
}
