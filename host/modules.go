package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/sriovd/sriovd/host/inventory"
)

const generatedHeader = "# Written by sriovd, which overwrites any change.\n"

func underscored(name string) string { return strings.ReplaceAll(name, "-", "_") }

func isModuleName(name string) bool {
	return name != "" && name[0] != '-' && !strings.ContainsFunc(name, func(r rune) bool {
		return r > unicode.MaxASCII || (!unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-')
	})
}

func (h *Host) modules(names []string) map[string]inventory.Module {
	if len(names) == 0 {
		return nil
	}
	// A built-in module shows in sysfs only if it has parameters.
	builtIn := sync.OnceValue(func() string {
		release, _ := h.read(procSys + "/kernel/osrelease")
		list, _ := h.read(moduleTrees + "/" + release + "/modules.builtin")
		return underscored(list)
	})
	modules := map[string]inventory.Module{}
	for _, name := range names {
		name = underscored(name)
		dir := loadedModules + "/" + name
		module := inventory.Module{Loaded: isModuleName(name) && (h.kernel.Exists(dir) || strings.Contains(builtIn(), "/"+name+".ko"))}
		if module.Loaded {
			module.Parameters = h.parameters(dir + "/parameters")
		}
		modules[name] = module
	}
	return modules
}

func (h *Host) parameters(dir string) map[string]string {
	names, _ := h.kernel.ReadDir(dir)
	if len(names) == 0 {
		return nil
	}
	values := map[string]string{}
	for _, name := range names {
		if value, err := h.read(dir + "/" + name); err == nil {
			values[name] = value
		}
	}
	return values
}

func (h *Host) moduleOptions() (map[string]string, error) {
	content, err := h.read(moduleConfFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	options := map[string]string{}
	for line := range strings.Lines(content) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "options "); ok {
			name, values, _ := strings.Cut(rest, " ")
			options[name] = values
		}
	}
	return options, err
}

func (h *Host) setModuleOptions(options map[string]string) error {
	var content strings.Builder
	for _, name := range slices.Sorted(maps.Keys(options)) {
		values := options[name]
		// A line break would let the rest be an "install" line, which is a shell command.
		if !isModuleName(name) || strings.ContainsFunc(values, unicode.IsControl) || strings.Contains(values, `\`) {
			return fmt.Errorf("module %q with options %q cannot be written there; take out backslashes and control characters", name, values)
		}
		if values != "" {
			fmt.Fprintf(&content, "options %s %s\n", name, values)
		}
	}
	_, err := h.keepFile(moduleConfFile, content.String())
	return err
}

// keepFile makes one of our own files hold the content, or not exist if there is none.
func (h *Host) keepFile(path, content string) (changed bool, err error) {
	old, err := h.kernel.ReadFile(path)
	switch {
	case content == "" && errors.Is(err, fs.ErrNotExist), err == nil && string(old) == generatedHeader+content:
		return false, nil
	case content == "":
		return true, h.kernel.Remove(path)
	}
	return true, h.kernel.ReplaceFile(path, []byte(generatedHeader+content), 0o644)
}

func (h *Host) loadModule(ctx context.Context, name string) error {
	if !isModuleName(name) {
		return errors.New("that is not the name of a module")
	}
	if h.kernel.Exists(loadedModules + "/" + underscored(name)) {
		return nil
	}
	_, err := h.kernel.Run(ctx, modprobe, name)
	return err
}
