package deviceplugin

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// Kubelet gives a resource to whichever plugin registered last, and tells neither. When the newer one
// leaves, it does not go back to the older. So we look for rivals ourselves, and register anew after them.

const (
	// registryDir is where plugins wait to be found by kubelet, as sriov-network-device-plugin does.
	registryDir = "/var/lib/kubelet/plugins_registry"
	// probeTimeout bounds a question to another plugin.
	probeTimeout = 2 * time.Second
	// digestTime is how long kubelet may take to write our list to its checkpoint.
	digestTime  = 3 * time.Second
	rivalAdvice = "remove it from this node, or set device_plugin.builtin = false"
)

// rivalWatch is what one look for rivals remembers for the next.
type rivalWatch struct {
	server    *Server
	answers   map[string]registryAnswer // by socket
	reclaimed map[string]time.Time      // by resource
}

type registryAnswer struct {
	socket   fileID
	resource string // empty: not a device plugin
}

func (s *Server) watchRivals(ctx context.Context) {
	w := rivalWatch{server: s, reclaimed: map[string]time.Time{}}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(s.opts.auditEvery):
			w.look(ctx)
		}
	}
}

func (w *rivalWatch) look(ctx context.Context) {
	s := w.server
	s.mu.Lock()
	resources := slices.Collect(maps.Values(s.resources))
	s.mu.Unlock()
	if len(resources) == 0 {
		return
	}
	w.askRegistry(ctx)
	readAt := time.Now()
	saved, err := readCheckpoint(s.opts.Root)
	for _, r := range resources {
		_, was := r.standing()
		rival := w.rivalSocket(ctx, r.name)
		s.report(&r.rivalSocket, rival)
		switch {
		case rival != "":
		case was:
			w.reclaimed[r.name] = time.Now()
			r.renew.raise()
		case err == nil && saved.RegisteredDevices != nil:
			w.compare(r, saved.RegisteredDevices[r.name], readAt)
		}
	}
}

// rivalSocket describes a live socket that serves a resource, if there is one.
func (w *rivalWatch) rivalSocket(ctx context.Context, resource string) string {
	// Where sriov-network-device-plugin registers itself, only its socket's name says what it offers.
	sockets := []string{filepath.Join(api.DevicePluginPath, strings.ReplaceAll(resource, "/", "_")+socketSuffix)}
	for _, path := range slices.Sorted(maps.Keys(w.answers)) {
		if w.answers[path].resource == resource {
			sockets = append(sockets, path)
		}
	}
	for _, path := range sockets {
		if c, err := connect(ctx, filepath.Join(w.server.opts.Root, path)); err == nil {
			c.close()
			return fmt.Sprintf("another device plugin offers %s, at %s; %s", resource, path, rivalAdvice)
		}
	}
	return ""
}

// askRegistry learns what each socket in the registry is for. It asks each only once.
func (w *rivalWatch) askRegistry(ctx context.Context) {
	root := w.server.opts.Root
	entries, _ := os.ReadDir(filepath.Join(root, registryDir)) // no folder, no plugins
	answers := map[string]registryAnswer{}
	for _, entry := range entries {
		if entry.Type() != fs.ModeSocket {
			continue
		}
		path := filepath.Join(registryDir, entry.Name())
		socket := identify(filepath.Join(root, path))
		if known, ok := w.answers[path]; ok && known.socket.same(socket) {
			answers[path] = known
		} else if resource, err := askPlugin(ctx, filepath.Join(root, path)); err == nil {
			answers[path] = registryAnswer{socket: socket, resource: resource}
		}
	}
	w.answers = answers
}

func askPlugin(ctx context.Context, path string) (resource string, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	c, err := connect(ctx, path)
	if err != nil {
		return "", err
	}
	defer c.close()
	info, err := registration.NewRegistrationClient(c).GetInfo(ctx, &registration.InfoRequest{})
	if err != nil || info.GetType() != registration.DevicePlugin {
		return "", err
	}
	return info.GetName(), nil
}

// compare holds the devices that kubelet took to be healthy at readAt against ours.
func (w *rivalWatch) compare(r *resource, kubelets []ID, readAt time.Time) {
	s := w.server
	s.mu.Lock()
	settled := r.registered && readAt.Sub(r.toldAt) > digestTime
	foreign := slices.ContainsFunc(kubelets, func(id ID) bool { return !r.everListed[id] })
	forgotten := len(kubelets) == 0 && slices.ContainsFunc(r.list, func(l listing) bool { return l.healthy })
	s.mu.Unlock()
	if !settled {
		return
	}
	sign := ""
	if foreign {
		sign = fmt.Sprintf("another device plugin offers %s, for kubelet lists devices that are not sriovd's; %s", r.name, rivalAdvice)
	}
	s.report(&r.rivalSign, sign)
	// A rival with no healthy device looks the same as one that has left, so try only now and then.
	if forgotten && time.Since(w.reclaimed[r.name]) > lastPause {
		w.reclaimed[r.name] = time.Now()
		r.renew.raise()
	}
}
