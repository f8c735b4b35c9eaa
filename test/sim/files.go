package sim

import (
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
)

// node is a file or folder. Those of /sys and /proc are made up as a path is walked.
type node struct {
	read      func(*seam) (string, error)
	write     func(*seam, string) error
	names     func() []string // may list names for which child gives nil
	child     func(name string) *node
	target    string // if it is a symbolic link, which otherwise acts as what it points to
	namespace int    // if it stands for one
}

func text(content string) *node {
	return &node{read: func(*seam) (string, error) { return content + "\n", nil }}
}

func (n *node) writable(write func(*seam, string) error) *node {
	n.write = write
	return n
}

func (n *node) linkedAs(target string) *node {
	n.target = target
	return n
}

func (n *node) onlyIf(present bool) *node {
	if !present {
		return nil
	}
	return n
}

type entries map[string]*node

func folder(children entries) *node {
	return folderOf(children, func(_ string, child *node) *node { return child })
}

func folderOf[T any](items map[string]T, child func(string, T) *node) *node {
	return &node{
		names: func() []string { return slices.Collect(maps.Keys(items)) },
		child: func(name string) *node {
			if item, ok := items[name]; ok {
				return child(name, item)
			}
			return nil
		},
	}
}

// lazyFolder makes only the child that is asked for.
func lazyFolder(children map[string]func() *node) *node {
	return folderOf(children, func(_ string, child func() *node) *node { return child() })
}

func (m *Machine) find(name string) *node {
	name = path.Clean(name)
	top, rest, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
	var n *node
	switch {
	case top == "sys":
		n = m.sysfs()
	case top == "proc":
		n = m.procfs()
	case below(name, "/run/netns"):
		n = folder(entries{"netns": folderOf(m.namespaces, func(_ string, id int) *node { return &node{namespace: id} })})
	default:
		return m.disk.node(name, 0)
	}
	return n.walk(rest)
}

func (n *node) walk(relative string) *node {
	for part := range strings.SplitSeq(relative, "/") {
		if n == nil || n.child == nil {
			return nil
		}
		if part != "" {
			n = n.child(part)
		}
	}
	return n
}

func (d *disk) node(name string, depth int) *node {
	switch f := d.files[name]; {
	case f == nil || depth > 8:
		return nil
	case f.mode.IsDir():
		return &node{names: func() []string { return d.list(name) }, child: func(string) *node { return &node{} }}
	case f.target != "":
		target := f.target
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(name), target)
		}
		if n := d.node(target, depth+1); n != nil {
			return n.linkedAs(f.target)
		}
		return &node{target: f.target}
	default:
		return &node{read: func(*seam) (string, error) { return string(f.data), nil }}
	}
}

func visit[T any](s *seam, name string, do func(*node) (T, error)) (T, error) {
	return call(s, "read "+name, func() (result T, err error) {
		if n := s.m.find(name); n == nil {
			err = syscall.ENOENT
		} else {
			result, err = do(n)
		}
		return result, pathError("read", name, err)
	})
}

// ReadFile returns a file's content.
func (s *seam) ReadFile(name string) ([]byte, error) {
	return visit(s, name, func(n *node) ([]byte, error) {
		switch {
		case n.names != nil:
			return nil, syscall.EISDIR
		case n.read == nil && n.target != "":
			return nil, syscall.ENOENT
		case n.read == nil:
			return nil, syscall.EACCES
		}
		content, err := n.read(s)
		return []byte(content), err
	})
}

// ReadDir returns the names in a folder, sorted.
func (s *seam) ReadDir(name string) ([]string, error) {
	return visit(s, name, func(n *node) ([]string, error) {
		if n.names == nil {
			return nil, syscall.ENOTDIR
		}
		names := slices.DeleteFunc(n.names(), func(name string) bool { return n.child(name) == nil })
		slices.Sort(names)
		return names, nil
	})
}

// Readlink returns the target of a symbolic link.
func (s *seam) Readlink(name string) (string, error) {
	return visit(s, name, func(n *node) (string, error) {
		if n.target == "" {
			return "", syscall.EINVAL
		}
		return n.target, nil
	})
}

// Exists reports whether a path leads to anything.
func (s *seam) Exists(name string) bool {
	found, _ := visit(s, name, func(n *node) (bool, error) {
		return n.target == "" || n.read != nil || n.names != nil || n.namespace != 0, nil
	})
	return found
}

// NamespaceID returns a number that is the same for all paths to one namespace.
func (s *seam) NamespaceID(name string) (uint64, error) {
	return visit(s, name, func(n *node) (uint64, error) { return uint64(n.namespace), nil })
}

// WriteAttr writes to a file of sysfs or procfs.
func (s *seam) WriteAttr(name, value string) error {
	return s.effect(strings.TrimSpace("write "+name+" "+value), func() error {
		switch n := s.m.find(name); {
		case n == nil:
			return pathError("open", name, syscall.ENOENT)
		case n.write == nil:
			return pathError("open", name, syscall.EACCES)
		default:
			return pathError("write", name, n.write(s, strings.TrimSpace(value)))
		}
	})
}
