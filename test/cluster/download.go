package cluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const (
	kubernetesReleases = "https://dl.k8s.io/release"
	etcdReleases       = "https://github.com/etcd-io/etcd/releases/download"
	releaseEtcdVersion = "3.5.21"
)

// release is where a project publishes one program.
type release struct {
	program, version string
	url, checksumURL string
	// member is the program's path in the download, if that is a tar.gz.
	member string
}

func releaseOf(program, kubernetesBase, etcdBase string) release {
	if program == "etcd" {
		dir := etcdBase + "/v" + releaseEtcdVersion + "/"
		name := "etcd-v" + releaseEtcdVersion + "-linux-" + runtime.GOARCH
		return release{program, releaseEtcdVersion, dir + name + ".tar.gz", dir + "SHA256SUMS", name + "/etcd"}
	}
	url := kubernetesBase + "/v" + kubernetesVersion + "/bin/linux/" + runtime.GOARCH + "/" + program
	return release{program, kubernetesVersion, url, url + ".sha256", ""}
}

func (r release) install(ctx context.Context) (string, error) {
	dir, err := Cached(ctx, "release-"+r.program+"-"+r.version, func(dir string) error {
		binary, err := r.download(ctx)
		if err != nil {
			return fmt.Errorf("downloading %s: %w; put it on PATH, or install micromamba", r.program, err)
		}
		// A child forked meanwhile would hold the file open for writing, and running it would fail.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		return os.WriteFile(filepath.Join(dir, r.program), binary, 0o755)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, r.program), nil
}

func (r release) download(ctx context.Context) ([]byte, error) {
	sums, err := fetch(ctx, r.checksumURL)
	if err != nil {
		return nil, err
	}
	want, found := checksumOf(path.Base(r.url), string(sums))
	if !found {
		return nil, fmt.Errorf("%s has no checksum for %s", r.checksumURL, path.Base(r.url))
	}
	data, err := fetch(ctx, r.url)
	if err != nil {
		return nil, err
	}
	if got := fmt.Sprintf("%x", sha256.Sum256(data)); got != want {
		return nil, fmt.Errorf("%s has SHA-256 %s, but %s was published", r.url, got, want)
	}
	if r.member == "" {
		return data, nil
	}
	return extract(data, r.member)
}

// checksumOf reads either a bare hash or the output of sha256sum.
func checksumOf(file, sums string) (string, bool) {
	if fields := strings.Fields(sums); len(fields) == 1 {
		return fields[0], true
	}
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) == 2 && path.Base(strings.TrimPrefix(fields[1], "*")) == file {
			return fields[0], true
		}
	}
	return "", false
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}

func extract(archive []byte, member string) ([]byte, error) {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	files := tar.NewReader(unzipped)
	for {
		header, err := files.Next()
		if err != nil {
			return nil, fmt.Errorf("looking for %s in the archive: %w", member, err)
		}
		if path.Clean(header.Name) == member {
			return io.ReadAll(files)
		}
	}
}
