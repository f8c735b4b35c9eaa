package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// shownLines is how much of a failed run's log is printed.
const shownLines = 150

// runLog keeps the daemons' lines and the faults in one order.
type runLog struct {
	start time.Time
	mu    sync.Mutex
	lines []string
	last  time.Time
}

func newRunLog(t *testing.T) *runLog {
	l := &runLog{start: time.Now()}
	t.Cleanup(func() {
		if !t.Failed() {
			return
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if *logDir == "" {
			t.Logf("the log ends (-logs DIR keeps all of it):\n%s", strings.Join(l.lines[max(0, len(l.lines)-shownLines):], ""))
			return
		}
		path := filepath.Join(*logDir, strings.ReplaceAll(t.Name(), "/", "_")+".log")
		must(t, os.MkdirAll(*logDir, 0o755))
		must(t, os.WriteFile(path, []byte(strings.Join(l.lines, "")), 0o644))
		t.Log("the log is in " + path)
	})
	return l
}

func (l *runLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = time.Now()
	l.lines = append(l.lines, fmt.Sprintf("%7.3f %s", time.Since(l.start).Seconds(), line))
	return len(line), nil
}

func (l *runLog) quietFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.last)
}

func (l *runLog) note(format string, args ...any) { fmt.Fprintf(l, "## "+format+"\n", args...) }
