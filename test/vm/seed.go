package vm

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// Seed is what provisioning would have put on the disk. The initramfs applies it once,
// in the order of the fields, so that systemd's first look at the disk already finds it.
type Seed struct {
	// Dir is a directory of this machine, copied over the guest's root with its symlinks.
	Dir   string
	Files []File
	// Script runs with sh -e in a chroot, where systemd is not running: `dpkg -i` and
	// `systemctl enable` work, and start nothing. If it fails, so does Boot, with its output.
	Script string
}

// File is a file in the guest. Missing directories are made.
type File struct {
	Path string
	Data []byte
	Mode fs.FileMode
}

// writeSeed packs the seed as a disk and returns its path, or "" if there is nothing to seed.
func (v *VM) writeSeed() (string, error) {
	seed := v.opts.Seed
	files := slices.Clone(seed.Files)
	if seed.Script != "" {
		files = append(files, File{"/rig-seed.sh", []byte(seed.Script), 0o600})
	}
	if seed.Dir == "" && len(files) == 0 && !v.opts.Join {
		return "", nil
	}

	var disk bytes.Buffer
	archive := tar.NewWriter(&disk)
	if seed.Dir != "" {
		if err := archive.AddFS(os.DirFS(seed.Dir)); err != nil {
			return "", err
		}
	}
	if v.opts.Join {
		kubeconfig, err := v.kubeconfig()
		if err != nil {
			return "", err
		}
		files = append(files, kubeconfig)
		err = archive.WriteHeader(&tar.Header{
			Typeflag: tar.TypeSymlink,
			Name:     "etc/systemd/system/multi-user.target.wants/kubelet.service",
			Linkname: "../kubelet.service",
		})
		if err != nil {
			return "", err
		}
	}
	for _, file := range files {
		header := &tar.Header{
			Name:    strings.TrimPrefix(file.Path, "/"),
			Mode:    int64(file.Mode.Perm()),
			Size:    int64(len(file.Data)),
			ModTime: time.Now().Add(-time.Minute), // The guest's clock starts a little behind.
		}
		if err := archive.WriteHeader(header); err != nil {
			return "", err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return "", err
		}
	}
	if err := archive.Close(); err != nil {
		return "", err
	}
	return v.path("seed.tar"), os.WriteFile(v.path("seed.tar"), disk.Bytes(), 0o600)
}
