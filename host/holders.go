package host

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/sriovd/sriovd/host/inventory"
)

type holder struct {
	name string
	host bool // known to be outside every pod
}

// holders tells who has a VF. Whether anyone does is always read afresh; the
// costly searches for a name are made at most once, and only when needed.
type holders struct {
	*Host
	openers    func() map[string]holder // by path below /dev/vfio
	namespaces func() map[inventory.VFAddress]holder
}

func (h *Host) newHolders() holders {
	return holders{h, sync.OnceValue(h.findOpeners), sync.OnceValue(h.findHostNamespaces)}
}

// of returns nil for an idle VF.
func (h holders) of(vf inventory.VFAddress, driver string) (*holder, error) {
	switch {
	case isVFIO(driver):
		// Opening the group to find out could break a pod that is starting.
		if enabled, err := h.read(devicePath(vf, "enable")); err != nil || enabled == "0" {
			return nil, err
		}
		return new(h.opener(vf)), nil
	case !isNetworkDriver(driver):
		return nil, nil
	}
	names, err := h.kernel.ReadDir(devicePath(vf, "net"))
	if len(names) > 0 || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if held, ok := h.namespaces()[vf]; ok {
		return &held, nil
	}
	return &holder{name: "another network namespace"}, nil
}

func (h holders) opener(vf inventory.VFAddress) holder {
	group := h.target(devicePath(vf, "iommu_group"))
	paths := []string{group, "noiommu-" + group}
	devices, _ := h.kernel.ReadDir(devicePath(vf, "vfio-dev"))
	for _, device := range devices {
		paths = append(paths, "devices/"+device)
	}
	for _, path := range paths {
		if held, ok := h.openers()[path]; ok {
			return held
		}
	}
	return holder{name: "a process that has its vfio device open"}
}

func (h *Host) pids() []string {
	names, _ := h.kernel.ReadDir("/proc")
	return slices.DeleteFunc(names, func(name string) bool { return natural(name) == nil })
}

func (h *Host) findOpeners() map[string]holder {
	openers := map[string]holder{}
	for _, pid := range h.pids() {
		fds, _ := h.kernel.ReadDir("/proc/" + pid + "/fd")
		for _, fd := range fds {
			target, _ := h.kernel.Readlink("/proc/" + pid + "/fd/" + fd)
			if path, ok := strings.CutPrefix(target, "/dev/vfio/"); ok && !openers[path].host {
				openers[path] = holder{name: h.processName(pid), host: h.outsidePods(pid)}
			}
		}
	}
	return openers
}

func (h *Host) processName(pid string) string {
	name, _ := h.read("/proc/" + pid + "/comm")
	return fmt.Sprintf("process %s (pid %s)", printable(name), pid)
}

func printable(name string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, name)
}

// outsidePods is false when in doubt: a runtime may run a pod's virtual machine in a cgroup of its own.
func (h *Host) outsidePods(pid string) bool {
	cgroup, err := h.read("/proc/" + pid + "/cgroup")
	marks := []string{"kubepods", "kubelet", "containerd", "crio", "kata", "k3s", "rke2", "k0s"}
	return err == nil && !slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(cgroup, mark) })
}

// isRuntimeNamespace knows containerd's "cni-<UUID>" and CRI-O's bare UUID.
func isRuntimeNamespace(name string) bool {
	return strings.HasPrefix(name, "cni") || (len(name) == 36 && strings.Count(name, "-") == 4)
}

// findHostNamespaces finds the VFs in network namespaces that belong to no pod.
func (h *Host) findHostNamespaces() map[inventory.VFAddress]holder {
	type namespace struct{ path, name string }
	own, err := h.kernel.NamespaceID("/proc/self/ns/net")
	if err != nil {
		return nil
	}
	candidates, excluded := map[uint64]namespace{}, map[uint64]bool{own: true}
	names, _ := h.kernel.ReadDir(namedNetns)
	for _, name := range names {
		if id, err := h.kernel.NamespaceID(namedNetns + "/" + name); err == nil {
			candidates[id] = namespace{namedNetns + "/" + name, "network namespace " + printable(name)}
			excluded[id] = excluded[id] || isRuntimeNamespace(name)
		}
	}
	for _, pid := range h.pids() {
		path := "/proc/" + pid + "/ns/net"
		id, err := h.kernel.NamespaceID(path)
		if err != nil || excluded[id] {
			continue
		}
		excluded[id] = !h.outsidePods(pid)
		if _, known := candidates[id]; !known {
			candidates[id] = namespace{path, "the network namespace of " + h.processName(pid)}
		}
	}
	found := map[inventory.VFAddress]holder{}
	for id, candidate := range candidates {
		if excluded[id] {
			continue
		}
		links, _ := h.kernel.LinksIn(candidate.path)
		for _, link := range links {
			found[inventory.VFAddress(link.Device)] = holder{name: candidate.name, host: true}
		}
	}
	return found
}
