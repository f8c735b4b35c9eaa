package devicemanager

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const checkpointName = "kubelet_internal_checkpoint"

// checkpointFile is kubelet's format. Checksum stays 0: kubelet's is a hash of its own Go types.
type checkpointFile struct {
	Data struct {
		PodDeviceEntries  []entry
		RegisteredDevices map[string][]string
	}
	Checksum uint64
}

type entry struct {
	PodUID        string
	ContainerName string
	ResourceName  string
	DeviceIDs     map[int64][]string // by NUMA node
	AllocResp     []byte
}

func (e entry) ids() []string {
	return slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(e.DeviceIDs))...)))
}

func (e entry) container() containerKey { return containerKey{e.PodUID, e.ContainerName} }

func (m *Manager) writeCheckpoint() error {
	var file checkpointFile
	file.Data.PodDeviceEntries = m.entries
	file.Data.RegisteredDevices = map[string][]string{}
	for resource := range m.devices {
		file.Data.RegisteredDevices[resource] = m.healthy(resource)
	}
	data, err := json.Marshal(file)
	if err != nil {
		return err
	}
	draft := filepath.Join(m.dir, ".checkpoint")
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, filepath.Join(m.dir, checkpointName))
}

// readCheckpoint restores who has what. Resources come back with no devices until their plugins do.
func (m *Manager) readCheckpoint() error {
	var file checkpointFile
	data, err := os.ReadFile(filepath.Join(m.dir, checkpointName))
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	m.entries = file.Data.PodDeviceEntries
	m.devices = map[string]map[string]deviceInfo{}
	for resource := range file.Data.RegisteredDevices {
		m.devices[resource] = nil
	}
	return nil
}

func (m *Manager) healthy(resource string) []string {
	ids := []string{}
	for id, d := range m.devices[resource] {
		if d.healthy {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
