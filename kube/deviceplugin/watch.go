package deviceplugin

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const (
	// recheckEvery catches what inotify cannot see, such as a file system mounted over kubelet's folder.
	recheckEvery = time.Second
	// pollEvery stands in for inotify on a node that has run out of it.
	pollEvery = 50 * time.Millisecond
)

func (s *Server) kubeletSocket() string {
	return filepath.Join(s.dir, filepath.Base(api.KubeletSocket))
}

// watchKubelet wakes the resources whenever a socket may have come or gone.
func (s *Server) watchKubelet(ctx context.Context) {
	var w folderWatch
	defer w.close()
	for {
		interval := recheckEvery
		var events <-chan fsnotify.Event
		var overflows <-chan error
		if w.follow(s.dir) {
			events, overflows = w.watcher.Events, w.watcher.Errors
		} else {
			interval = pollEvery
		}
		s.mu.Lock()
		for _, r := range s.resources {
			r.wake.raise()
		}
		s.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-events:
		case <-overflows:
		case <-time.After(interval):
		}
	}
}

// folderWatch watches a folder or, until that exists, its nearest ancestor.
type folderWatch struct {
	watcher *fsnotify.Watcher
	path    string
	folder  os.FileInfo
}

// follow moves the watch to where it now belongs, and reports whether there is one.
func (w *folderWatch) follow(dir string) bool {
	if w.watcher == nil {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return false
		}
		w.watcher = watcher
	}
	// Look again after each move: the next folder down may have been made meanwhile.
	for {
		path, folder := nearest(dir)
		if path == w.path && os.SameFile(folder, w.folder) && len(w.watcher.WatchList()) > 0 {
			return true
		}
		_ = w.watcher.Remove(w.path) // fails if the watch went with its folder
		w.path, w.folder = path, folder
		if folder == nil || w.watcher.Add(path) != nil {
			return false
		}
	}
}

func (w *folderWatch) close() {
	if w.watcher != nil {
		w.watcher.Close()
	}
}

func nearest(path string) (string, os.FileInfo) {
	for {
		info, err := os.Stat(path)
		if err == nil || path == filepath.Dir(path) {
			return path, info
		}
		path = filepath.Dir(path)
	}
}
