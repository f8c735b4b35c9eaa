// Package devicemanager is kubelet's side of the device plugin and PodResources APIs, over real
// sockets under a root folder. It keeps kubelet's awkward habits, since those are what a plugin must survive.
package devicemanager

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// Options configures a Manager.
type Options struct {
	Root        string // put before every path; required
	KubeletRoot string // kubelet's --root-dir; default /var/lib/kubelet
	// Changed is called when Allocatable or Capacity may have changed. It must not block.
	Changed func()
}

// Manager is the device manager of one kubelet. It can be stopped and started any number of times.
type Manager struct {
	opts Options
	dir  string // the device plugin folder

	admission sync.Mutex // kubelet admits one pod at a time

	mu            sync.Mutex
	run           *run                             // nil while stopped
	pods          map[string]Pod                   // the active ones, by UID; like the API's, they outlast a restart
	inits         map[containerKey]bool            // the ordinary init containers
	entries       []entry                          // who was given what
	devices       map[string]map[string]deviceInfo // by resource and ID
	plugins       map[string]*plugin               // by resource: the last to register
	registrations int
}

// run is one life of kubelet.
type run struct {
	ctx     context.Context
	cancel  context.CancelFunc
	servers []*grpc.Server
	workers sync.WaitGroup
}

type deviceInfo struct {
	healthy bool
	numa    int64 // -1: none
}

// New returns a stopped Manager.
func New(opts Options) *Manager {
	if opts.KubeletRoot == "" {
		opts.KubeletRoot = "/var/lib/kubelet"
	}
	if opts.Changed == nil {
		opts.Changed = func() {}
	}
	return &Manager{
		opts:  opts,
		dir:   filepath.Join(opts.Root, api.DevicePluginPath),
		pods:  map[string]Pod{},
		inits: map[containerKey]bool{},
	}
}

// Start reads the checkpoint, deletes every plugin's socket, and listens.
func (m *Manager) Start() error {
	if m.opts.Root == "" {
		return errors.New("a simulated kubelet needs a root folder of its own")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.run != nil {
		return errors.New("the simulated kubelet is running already")
	}
	podResourcesDir := m.underKubeletRoot("pod-resources")
	for _, dir := range []string{m.dir, podResourcesDir, m.underKubeletRoot("pods")} {
		if err := os.MkdirAll(dir, 0o750); err != nil {
			return err
		}
	}
	if err := errors.Join(m.readCheckpoint(), removeSockets(m.dir), removeSockets(podResourcesDir)); err != nil {
		return err
	}
	lister, err := listen(filepath.Join(podResourcesDir, "kubelet.sock"))
	if err != nil {
		return err
	}
	registry, err := listen(filepath.Join(m.opts.Root, api.KubeletSocket))
	if err != nil {
		lister.Close()
		return err
	}
	r := &run{servers: []*grpc.Server{grpc.NewServer(grpc.WaitForHandlers(true)), grpc.NewServer(grpc.WaitForHandlers(true))}}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	podresources.RegisterPodResourcesListerServer(r.servers[0], &podLister{manager: m})
	api.RegisterRegistrationServer(r.servers[1], &registrar{manager: m, run: r})
	// Serve fails only if Stop came first.
	r.workers.Go(func() { _ = r.servers[0].Serve(lister) })
	r.workers.Go(func() { _ = r.servers[1].Serve(registry) })
	m.run, m.plugins = r, map[string]*plugin{}
	return nil
}

// Stop is kubelet's death: its sockets stay, with no one behind them.
func (m *Manager) Stop() {
	m.mu.Lock()
	r := m.run
	m.run = nil
	for resource := range m.devices {
		m.markUnhealthy(resource)
	}
	m.mu.Unlock()
	if r == nil {
		return
	}
	for _, server := range r.servers {
		server.Stop()
	}
	r.cancel()
	r.workers.Wait()
}

// Allocatable counts each resource's healthy devices, in use or not, as a Node's status does.
func (m *Manager) Allocatable() map[string]int {
	return m.count(func(d deviceInfo) bool { return d.healthy })
}

// Capacity counts each resource's devices, healthy or not.
func (m *Manager) Capacity() map[string]int {
	return m.count(func(deviceInfo) bool { return true })
}

// NUMANode is what a device's plugin has said of it, or -1.
func (m *Manager) NUMANode(resource, id string) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.devices[resource][id].numa
}

// Registrations counts the registrations accepted since New.
func (m *Manager) Registrations() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.registrations
}

func (m *Manager) count(counts func(deviceInfo) bool) map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	totals := map[string]int{}
	for resource, devices := range m.devices {
		totals[resource] = 0
		for _, d := range devices {
			if counts(d) {
				totals[resource]++
			}
		}
	}
	return totals
}

func (m *Manager) markUnhealthy(resource string) {
	for id, d := range m.devices[resource] {
		d.healthy = false
		m.devices[resource][id] = d
	}
}

func (m *Manager) underKubeletRoot(path string) string {
	return filepath.Join(m.opts.Root, m.opts.KubeletRoot, path)
}

func removeSockets(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Type() != fs.ModeSocket {
			continue
		}
		if err := os.Remove(filepath.Join(dir, e.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
