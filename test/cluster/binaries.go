package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	kubernetesVersion = "1.34.3"
	// conda-forge has no newer etcd.
	condaEtcdVersion = "3.4.16"
)

// condaPackage names the pinned package that holds a program.
func condaPackage(program string) (name, version string, err error) {
	switch program {
	case "etcd":
		return "etcd", condaEtcdVersion, nil
	case "kube-apiserver", "kube-controller-manager", "kube-scheduler":
		return "kubernetes-server", kubernetesVersion, nil
	case "kubelet":
		return "kubernetes-node", kubernetesVersion, nil
	case "kubectl":
		return "kubernetes-client", kubernetesVersion, nil
	}
	return "", "", fmt.Errorf("%q is not one of etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubelet and kubectl", program)
}

// Binary returns the path of etcd or a Kubernetes program: from PATH, else a pinned version from
// conda-forge if micromamba or conda is installed, else from the project's own releases.
func Binary(ctx context.Context, program string) (string, error) {
	pkg, version, err := condaPackage(program)
	if err != nil {
		return "", err
	}
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	for _, tool := range []string{"micromamba", "conda"} {
		if _, err := exec.LookPath(tool); err != nil {
			continue
		}
		dir, err := Cached(ctx, "conda-"+pkg+"-"+version, func(dir string) error {
			out, err := exec.CommandContext(ctx, tool, "create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
				"--override-channels", "--channel", "conda-forge", pkg+"="+version).CombinedOutput()
			if err != nil {
				return fmt.Errorf("%s could not install %s %s; put %s on PATH instead: %w\n%s", tool, pkg, version, program, err, out)
			}
			return nil
		})
		if err != nil {
			return "", err
		}
		return filepath.Join(dir, "env", "bin", program), nil
	}
	return releaseOf(program, kubernetesReleases, etcdReleases).install(ctx)
}

// Cached returns the named directory in the user's cache, calling fill on it, empty, unless
// an earlier fill succeeded. Of several callers, in any process, one fills and the others wait.
func Cached(ctx context.Context, name string, fill func(dir string) error) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "sriovd", name)
	complete := filepath.Join(dir, ".complete")
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock, err := lockFile(ctx, dir+".lock")
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(complete); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(complete, nil, 0o644)
}

func lockFile(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			select {
			case <-time.After(pollInterval):
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		file.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
}
