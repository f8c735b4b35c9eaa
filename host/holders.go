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

const anotherNamespace = "another network namespace"

type holder struct {
	name string
	pod  string // its UID, if known
	host bool   // known to be outside every pod
}

// holders tells who has a VF. Whether anyone does is always read afresh; the
// costly searches for a name are made at most once, and only when needed.
type holders struct {
	*Host
	openers    func() map[string]holder // by path, for vfio and uio devices
	namespaces func() map[inventory.VFAddress]holder
}

func (h *Host) newHolders() holders {
	return holders{h, sync.OnceValue(h.findOpeners), sync.OnceValue(h.findNamespaces)}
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
	case isUIO(driver):
		devices, err := h.kernel.ReadDir(devicePath(vf, "uio"))
		if err != nil {
			return nil, err
		}
		for _, device := range devices {
			if held, ok := h.openers()["/dev/"+device]; ok {
				return &held, nil
			}
		}
		return nil, nil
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
	return &holder{name: anotherNamespace}, nil
}

func (h holders) opener(vf inventory.VFAddress) holder {
	group := h.symlinkBase(devicePath(vf, "iommu_group"))
	paths := []string{group, "noiommu-" + group}
	devices, _ := h.kernel.ReadDir(devicePath(vf, "vfio-dev"))
	for _, device := range devices {
		paths = append(paths, "devices/"+device)
	}
	for _, path := range paths {
		if held, ok := h.openers()["/dev/vfio/"+path]; ok {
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
			path, _ := h.kernel.Readlink("/proc/" + pid + "/fd/" + fd)
			if (strings.HasPrefix(path, "/dev/vfio/") || strings.HasPrefix(path, "/dev/uio")) && !openers[path].host {
				opener := h.holderOf(pid)
				opener.name = h.processName(pid)
				openers[path] = opener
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

// holderOf tells from a process's cgroup where it belongs. It is not the host's when
// in doubt: a runtime may run a pod's virtual machine in a cgroup of its own.
func (h *Host) holderOf(pid string) holder {
	cgroup, err := h.read("/proc/" + pid + "/cgroup")
	marks := []string{"kubepods", "kubelet", "containerd", "crio", "kata", "k3s", "rke2", "k0s"}
	outside := err == nil && !slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(cgroup, mark) })
	return holder{pod: podUID(cgroup), host: outside}
}

// podUID reads "pod<UID>" as either cgroup driver spells it.
func podUID(cgroup string) string {
	const length = 36
	for _, rest := range strings.Split(cgroup, "pod")[1:] {
		if uid := strings.ReplaceAll(rest[:min(len(rest), length)], "_", "-"); len(uid) == length && strings.Trim(uid, "0123456789abcdef-") == "" {
			return uid
		}
	}
	return ""
}

// isRuntimeNamespace knows containerd's "cni-<UUID>" and CRI-O's bare UUID.
func isRuntimeNamespace(name string) bool {
	return strings.HasPrefix(name, "cni") || (len(name) == 36 && strings.Count(name, "-") == 4)
}

// findNamespaces finds the VFs in those network namespaces whose owner is known: the host, or a certain pod.
func (h *Host) findNamespaces() map[inventory.VFAddress]holder {
	type namespace struct {
		path string
		holder
	}
	own, err := h.kernel.NamespaceID("/proc/self/ns/net")
	if err != nil {
		return nil
	}
	all := map[uint64]namespace{}
	names, _ := h.kernel.ReadDir(namedNetns)
	for _, name := range names {
		path := namedNetns + "/" + name
		if id, err := h.kernel.NamespaceID(path); err == nil {
			earlier, known := all[id]
			all[id] = namespace{path, holder{name: "network namespace " + printable(name), host: !isRuntimeNamespace(name) && (!known || earlier.host)}}
		}
	}
	for _, pid := range h.pids() {
		path := "/proc/" + pid + "/ns/net"
		id, err := h.kernel.NamespaceID(path)
		ns, known := all[id]
		if err != nil || id == own || ns.pod != "" {
			continue
		}
		if process := h.holderOf(pid); !process.host {
			all[id] = namespace{path, holder{name: anotherNamespace, pod: process.pod}}
		} else if !known {
			all[id] = namespace{path, holder{name: "the network namespace of " + h.processName(pid), host: true}}
		}
	}
	found := map[inventory.VFAddress]holder{}
	for id, ns := range all {
		if id == own || (!ns.host && ns.pod == "") {
			continue
		}
		links, _ := h.kernel.LinksIn(ns.path)
		for _, link := range links {
			found[inventory.VFAddress(link.Device)] = ns.holder
		}
	}
	return found
}
