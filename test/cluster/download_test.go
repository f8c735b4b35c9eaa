package cluster

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const fakeProgram = "#!/bin/sh\necho downloaded\n"

// publish serves a release laid out as its project does it, after tamper has had the files.
func publish(t *testing.T, program string, tamper func(file, sums *string)) (release, *atomic.Int32) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	r := releaseOf(program, server.URL, server.URL)

	file, sums := fakeProgram, fmt.Sprintf("%x", sha256.Sum256([]byte(fakeProgram)))
	if r.member != "" {
		var buf bytes.Buffer
		zipped := gzip.NewWriter(&buf)
		archive := tar.NewWriter(zipped)
		must(t, archive.WriteHeader(&tar.Header{Name: r.member + "ctl"}))
		must(t, archive.WriteHeader(&tar.Header{Name: r.member, Size: int64(len(fakeProgram))}))
		_, err := archive.Write([]byte(fakeProgram))
		must(t, err)
		must(t, archive.Close())
		must(t, zipped.Close())
		file = buf.String()
		sums = fmt.Sprintf("%x  other.zip\n%x  %s\n", sha256.Sum256(nil), sha256.Sum256(buf.Bytes()), path.Base(r.url))
	}
	tamper(&file, &sums)

	var downloads atomic.Int32
	mux.HandleFunc(strings.TrimPrefix(r.url, server.URL), func(w http.ResponseWriter, _ *http.Request) {
		downloads.Add(1)
		fmt.Fprint(w, file)
	})
	mux.HandleFunc(strings.TrimPrefix(r.checksumURL, server.URL), func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, sums) })
	return r, &downloads
}

func TestReleaseIsDownloadedOnceAndRuns(t *testing.T) {
	for _, program := range []string{"etcd", "kubelet"} {
		t.Run(program, func(t *testing.T) {
			r, downloads := publish(t, program, func(_, _ *string) {})
			var callers sync.WaitGroup
			for range 3 {
				callers.Go(func() {
					binary, err := r.install(t.Context())
					if err != nil {
						t.Error(err)
					} else if out, err := exec.Command(binary).Output(); string(out) != "downloaded\n" {
						t.Errorf("it printed %q: %v", out, err)
					}
				})
			}
			callers.Wait()
			if n := downloads.Load(); n != 1 {
				t.Errorf("%d downloads, want 1", n)
			}
		})
	}
}

func TestUnverifiedReleaseIsRefusedAndNotCached(t *testing.T) {
	for want, tamper := range map[string]func(file, sums *string){
		"was published":   func(file, _ *string) { *file += "x" },
		"has no checksum": func(_, sums *string) { *sums = "" },
	} {
		for _, program := range []string{"etcd", "kubelet"} {
			t.Run(program+" "+want, func(t *testing.T) {
				r, _ := publish(t, program, tamper)
				for range 2 {
					if _, err := r.install(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
						t.Fatalf("got %v", err)
					}
				}
			})
		}
	}
}
