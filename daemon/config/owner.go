package config

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// walk resolves path as the kernel does, and calls visit with each entry on the way, none of whose folders is a link.
// It ends at the first entry that is missing, for which info is nil.
func walk(path string, visit func(entry string, info fs.FileInfo)) {
	const maxLinks = 40
	if cwd, err := syscall.Getwd(); err == nil && !filepath.IsAbs(path) {
		path = cwd + "/" + path
	}
	dir, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		entry := filepath.Join(dir, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(entry)
		if err != nil {
			visit(entry, nil)
			return
		}
		visit(entry, info)
		target, err := os.Readlink(entry)
		if err != nil {
			dir = entry
			continue
		}
		links++
		if filepath.IsAbs(target) {
			dir = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
}

// checkOwners looks at the files and at every folder and link that leads to them: whoever can replace one of those is root on this node.
func checkOwners(path string, files []string, opts ReadOptions) Errors {
	var errs Errors
	seen := map[string]bool{}
	check := func(entry string, info fs.FileInfo, stickyWillDo bool) {
		if info == nil || seen[entry] {
			return
		}
		if m := othersCanWrite(info, stickyWillDo); m != nil {
			seen[entry] = true
			errs = append(errs, m.in(entry))
		}
	}
	for _, file := range files {
		walk(file, func(entry string, info fs.FileInfo) { check(entry, info, true) })
	}
	if opts.NoDropIns {
		return errs
	}
	// The sticky bit, as on /tmp, keeps others from replacing a file but not from adding one.
	for _, dir := range []string{filepath.Dir(path), dropInDir(path)} {
		walk(dir, func(entry string, info fs.FileInfo) { check(entry, info, true) })
		if resolved, err := filepath.EvalSymlinks(dir); err == nil {
			if info, err := os.Stat(resolved); err == nil {
				check(resolved, info, false)
			}
		}
	}
	return errs
}

func othersCanWrite(info fs.FileInfo, stickyWillDo bool) *mistake {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if ok && stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
		return bad("run chown root on it", "it belongs to user %d, who could change this node's kernel through it", stat.Uid)
	}
	mode := info.Mode()
	if mode&fs.ModeSymlink != 0 || (stickyWillDo && mode.IsDir() && mode&fs.ModeSticky != 0) {
		return nil
	}
	if mode.Perm()&0o022 != 0 {
		return bad("run chmod go-w on it", "others than root can write it (mode %04o)", mode.Perm())
	}
	return nil
}
