//go:build vm

package packaging

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// need fails unless the programs are installed. Each is in the Debian package of its name, or in the one after a colon.
func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		name, pkg, found := strings.Cut(program, ":")
		if !found {
			pkg = name
		}
		if _, err := exec.LookPath(name); err != nil {
			t.Fatalf("%s is missing; run apt-get install %s", name, pkg)
		}
	}
}

// run returns all that a command printed, and fails if the command does.
func run(t *testing.T, dir string, argv ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	// Under `make e2e`, that make's variables would reach ours.
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "MAKEFLAGS=", "GIT_CONFIG_GLOBAL=/dev/null")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, out)
	}
	return string(out)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// filesIn lists all but folders, relative to root.
func filesIn(t *testing.T, root string) (files []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// clone returns a fresh clone of the last commit.
func clone(t *testing.T) string {
	t.Helper()
	need(t, "git", "make")
	dir := t.TempDir()
	run(t, "..", "git", "clone", "--quiet", ".", dir)
	return dir
}
