package systemd

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const cgroupRoot = "/sys/fs/cgroup"

// podCgroups returns the cgroups under which kubelet keeps pods: kubepods with the cgroupfs driver,
// kubepods.slice with systemd's, and either of them one level down, where --cgroup-root puts them.
// Kubelet makes them as it starts, and they stay until the power goes.
func (m *Manager) podCgroups() ([]string, error) {
	root := m.path(cgroupRoot)
	depth := 3 // version 1 has a level for the controller
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err == nil {
		depth = 2
	}
	found, err := findPodCgroups(root, depth)
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether pods are running: %w", err)
	}
	return found, nil
}

func findPodCgroups(dir string, depth int) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		name := strings.TrimSuffix(entry.Name(), ".slice")
		switch {
		case !entry.IsDir():
		case name == "kubepods" || strings.HasSuffix(name, "-kubepods"):
			found = append(found, path)
		case depth > 1:
			below, err := findPodCgroups(path, depth-1)
			if err != nil && !vanished(err) {
				return nil, err
			}
			found = append(found, below...)
		}
	}
	return found, nil
}

func (m *Manager) podsRunning() (bool, error) {
	cgroups, err := m.podCgroups()
	if err != nil {
		return false, err
	}
	for _, cgroup := range cgroups {
		if busy, err := populated(cgroup); err != nil {
			return false, fmt.Errorf("cannot tell whether pods are running: %w", err)
		} else if busy {
			return true, nil
		}
	}
	return false, nil
}

// populated reports whether a process is in a cgroup or below it.
func populated(cgroup string) (bool, error) {
	events, err := os.ReadFile(filepath.Join(cgroup, "cgroup.events"))
	if !errors.Is(err, fs.ErrNotExist) {
		return !bytes.Contains(events, []byte("populated 0")), err
	}
	busy := false
	err = filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "cgroup.procs" {
			var procs []byte
			if procs, err = os.ReadFile(path); len(bytes.TrimSpace(procs)) > 0 {
				busy = true
				return fs.SkipAll
			}
		}
		if vanished(err) {
			return nil
		}
		return err
	})
	return busy, err
}

// vanished reports whether a cgroup was removed while we looked, which only an empty one can be.
func vanished(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENODEV)
}
