package bootloaders

import (
	"fmt"
	"maps"
	"slices"
)

// Prepare puts the bootloader's files on a disk.
func (s *Setup) Prepare(disk Disk) error {
	for path, text := range s.files {
		if err := write(disk, path, text); err != nil {
			return err
		}
	}
	return call(s.prepare, disk)
}

// Programs names what Run can run.
func (s *Setup) Programs() []string { return slices.Sorted(maps.Keys(s.programs)) }

// Run runs one of the bootloader's programs.
func (s *Setup) Run(disk Disk, name string, args ...string) ([]byte, error) {
	run, found := s.programs[name]
	if !found {
		return nil, fmt.Errorf("%s is not installed", name)
	}
	out, err := run(disk, args)
	return []byte(out), err
}

// PoweredOn writes what the bootloader leaves in /run and /sys at each boot.
func (s *Setup) PoweredOn(disk Disk) error { return call(s.poweredOn, disk) }

// Shutdown does the bootloader's part of a clean shutdown.
func (s *Setup) Shutdown(disk Disk) error { return call(s.shutdown, disk) }

func call(hook func(Disk) error, disk Disk) error {
	if hook == nil {
		return nil
	}
	return hook(disk)
}
