package vm

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/sriovd/sriovd/test/cluster"
)

//go:embed image
var recipe embed.FS

const (
	qemuProgram = "qemu-system-x86_64"
	// oldestQEMU is the first to emulate an SR-IOV card.
	oldestQEMU = 8
)

// tool is a program and the Debian package that has it.
type tool struct{ program, pkg string }

func need(tools ...tool) error {
	var missing []error
	for _, t := range tools {
		if _, err := exec.LookPath(t.program); err != nil {
			missing = append(missing, fmt.Errorf("%s is not on PATH; install the package %s", t.program, t.pkg))
		}
	}
	return errors.Join(missing...)
}

func needQEMU(ctx context.Context) error {
	if err := need(tool{qemuProgram, "qemu-system-x86"}, tool{"qemu-img", "qemu-utils"}, tool{"socat", "socat"}); err != nil {
		return err
	}
	out, err := exec.CommandContext(ctx, qemuProgram, "--version").Output()
	if err != nil {
		return fmt.Errorf("%s --version: %w", qemuProgram, err)
	}
	if match := regexp.MustCompile(`version (\d+)`).FindSubmatch(out); match != nil {
		if major, _ := strconv.Atoi(string(match[1])); major < oldestQEMU {
			return fmt.Errorf("QEMU %d has no igb card; install version %d or later (Debian 12: from bookworm-backports)", major, oldestQEMU)
		}
	}
	return nil
}

// Image returns the directory of the cached disk image, which it builds if the recipe has changed.
// Building needs root. Boot calls Image; call it earlier to keep the build out of a test's deadline.
func Image(ctx context.Context) (string, error) {
	kubelet, err := cluster.Binary(ctx, "kubelet")
	if err != nil {
		return "", err
	}
	key, err := imageKey(kubelet)
	if err != nil {
		return "", err
	}
	return cluster.Cached(ctx, "vm-image-"+key, func(dir string) error {
		if os.Geteuid() != 0 {
			return errors.New("building the VM image uses a loop device and chroot; run this as root")
		}
		err := need(tool{"mmdebstrap", "mmdebstrap"}, tool{"sfdisk", "fdisk"}, tool{"mke2fs", "e2fsprogs"},
			tool{"losetup", "mount"}, tool{"partx", "util-linux"}, tool{"unshare", "util-linux"})
		if err != nil {
			return err
		}
		if err := os.CopyFS(dir, recipe); err != nil {
			return err
		}
		scripts := filepath.Join(dir, "image")
		packages, err := installPackages(ctx, scripts)
		if err != nil {
			return err
		}
		return runConfined(ctx, scripts, "--net", "sh", "disk.sh", dir, packages, kubelet)
	})
}

func installPackages(ctx context.Context, scripts string) (string, error) {
	script, err := recipe.ReadFile("image/packages.sh")
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256(script)
	return cluster.Cached(ctx, fmt.Sprintf("vm-packages-%x", sum[:8]), func(dir string) error {
		return runConfined(ctx, scripts, "sh", "packages.sh", dir)
	})
}

// runConfined runs a build step so that even an interrupted one leaves no mount in the cache.
func runConfined(ctx context.Context, dir string, args ...string) error {
	cmd := exec.CommandContext(ctx, "unshare", append([]string{"--mount", "--pid", "--mount-proc", "--kill-child"}, args...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building the VM image: %q: %w; its output ends:\n%s", args, err, tail(string(out)))
	}
	return nil
}

func imageKey(kubelet string) (string, error) {
	binary, err := os.ReadFile(kubelet)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	hash.Write(binary)
	err = fs.WalkDir(recipe, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := recipe.ReadFile(path)
		fmt.Fprintf(hash, "%s %d\n%s", path, len(data), data)
		return err
	})
	return fmt.Sprintf("%x", hash.Sum(nil)[:8]), err
}

func tail(text string) string {
	const keep = 4096
	return text[max(0, len(text)-keep):]
}
