package bootloaders

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

const (
	token      = "5f0c6a1e"
	entriesDir = "/boot/loader/entries/"
	grub2Env   = "/boot/grub2/grubenv"
)

func entryFile(version string) string { return entriesDir + token + "-" + version + ".conf" }

func entryText(version, options string) string {
	return fmt.Sprintf("title Linux %s\nversion %[1]s\nlinux /vmlinuz-%[1]s\noptions %s\n", version, options)
}

// entries returns the IDs, newest first.
func entries(disk Disk) ([]string, error) {
	names, err := disk.ReadDir(strings.TrimSuffix(entriesDir, "/"))
	var ids []string
	for _, name := range slices.Backward(names) {
		if id, ok := strings.CutSuffix(name, ".conf"); ok {
			ids = append(ids, id)
		}
	}
	if len(ids) == 0 {
		return nil, errors.Join(errors.New("there is no boot entry"), err)
	}
	return ids, nil
}

// kernelInstall copies the running kernel's arguments where there is no /etc/kernel/cmdline.
func kernelInstall(disk Disk, version string) error {
	options := read(disk, "/proc/cmdline")
	if disk.Exists("/etc/kernel/cmdline") {
		options = read(disk, "/etc/kernel/cmdline")
	}
	words := slices.DeleteFunc(strings.Fields(options), func(word string) bool { return strings.HasPrefix(word, "BOOT_IMAGE=") })
	return write(disk, entryFile(version), entryText(version, strings.Join(words, " ")))
}

// SystemdBoot has two kernels and no /etc/kernel/cmdline. It boots the newest, with root=, ro and the given arguments.
func SystemdBoot(args string) *Setup {
	options := "root=/dev/vda1 ro  " + args
	return &Setup{
		files: map[string]string{
			"/boot/loader/loader.conf": "timeout 3\n",
			entryFile("6.0.0"):         entryText("6.0.0", options),
			entryFile(firstKernel):     entryText(firstKernel, options),
		},
		programs:  map[string]program{"bootctl": bootctl},
		addKernel: kernelInstall,
		next: func(disk Disk) ([]string, error) {
			ids, err := entries(disk)
			if err != nil {
				return nil, err
			}
			return strings.Fields(field(read(disk, entriesDir+ids[0]+".conf"), "options ")), nil
		},
	}
}

// SystemdBoot252 is SystemdBoot as in Debian 12, whose bootctl marks the default entry only in its plain listing.
func SystemdBoot252(args string) *Setup {
	s := SystemdBoot(args)
	s.programs["bootctl"] = func(disk Disk, args []string) (string, error) {
		if !slices.Equal(args, []string{"list", "--no-pager"}) {
			out, err := bootctl(disk, args)
			return strings.NewReplacer(`,"isDefault":true`, "", `,"isDefault":false`, "").Replace(out), err
		}
		ids, err := entries(disk)
		out, marks := "", " (default) (selected)"
		for _, id := range ids {
			out += fmt.Sprintf("%13s: Boot Loader Specification Type #1 (.conf)\n%13s: Linux%s\n%13s: %s.conf\n%13s: %s.conf\n\n",
				"type", "title", marks, "id", id, "source", entriesDir+id)
			marks = ""
		}
		return out, err
	}
	return s
}

func bootctl(disk Disk, args []string) (string, error) {
	if !slices.Equal(args, []string{"list", "--json=short"}) {
		return "", fmt.Errorf("bootctl %q is not modelled", args)
	}
	ids, err := entries(disk)
	type entry struct {
		ID        string `json:"id"`
		Path      string `json:"path"`
		IsDefault bool   `json:"isDefault"`
	}
	var list []entry
	for i, id := range ids {
		list = append(list, entry{id + ".conf", entriesDir + id + ".conf", i == 0})
	}
	out, _ := json.Marshal(list)
	return string(out), err
}

// Grubby is RHEL 9, where each entry spells out its options. It boots with root=, ro and the given arguments.
func Grubby(args string) *Setup {
	options := "root=/dev/vda1 ro " + args
	s := redHat(args, options, "")
	s.files["/etc/kernel/cmdline"] = options + "\n"
	s.addKernel = func(disk Disk, version string) error {
		return errors.Join(kernelInstall(disk, version), saveEntry(disk, version, ""))
	}
	return s
}

// GrubbyKernelopts is RHEL 8, where the entries refer to a variable in grubenv.
func GrubbyKernelopts(args string) *Setup {
	s := redHat(args, "$kernelopts", "kernelopts=root=/dev/vda1 ro "+args+" \n")
	// The variable is made anew from /etc/default/grub, as grub2-mkconfig does.
	s.addKernel = func(disk Disk, version string) error {
		_, always, normal, err := source(read(disk, "/etc/default/grub"))
		return errors.Join(err, write(disk, entryFile(version), entryText(version, "$kernelopts $tuned_params")),
			saveEntry(disk, version, "kernelopts=root=/dev/vda1 ro "+always+" "+normal+"\n"))
	}
	return s
}

func saveEntry(disk Disk, version, more string) error {
	return write(disk, grub2Env, envBlock("saved_entry="+token+"-"+version+"\n"+more))
}

func redHat(args, options, env string) *Setup {
	options += " $tuned_params"
	return &Setup{
		files: map[string]string{
			"/etc/default/grub":    "GRUB_DEFAULT=saved\nGRUB_CMDLINE_LINUX=\"" + args + "\"\nGRUB_ENABLE_BLSCFG=true\n",
			grub2Env:               envBlock("saved_entry=" + token + "-" + firstKernel + "\n" + env),
			entryFile("6.0.0"):     entryText("6.0.0", options),
			entryFile(firstKernel): entryText(firstKernel, options),
		},
		programs: map[string]program{"grubby": grubby},
		next:     bootEntry,
	}
}

func bootEntry(disk Disk) ([]string, error) {
	ids, err := entries(disk)
	env := read(disk, grub2Env)
	if err != nil || len(env) != 1024 {
		return nil, errors.Join(errors.New("no entry, or an invalid environment block"), err)
	}
	at := slices.Index(ids, field(env, "next_entry="))
	if at < 0 {
		at = max(0, slices.Index(ids, field(env, "saved_entry=")))
	}
	entry := read(disk, entriesDir+ids[at]+".conf")
	options := os.Expand(field(entry, "options "), func(name string) string { return field(env, name+"=") })
	return grubWords("BOOT_IMAGE=" + field(entry, "linux ") + " " + options), nil
}

// grubby models only --info.
func grubby(disk Disk, args []string) (string, error) {
	if len(args) != 1 || (args[0] != "--info=ALL" && args[0] != "--info=DEFAULT") {
		return "", fmt.Errorf("grubby %q is not modelled", args)
	}
	ids, err := entries(disk)
	saved := max(0, slices.Index(ids, field(read(disk, grub2Env), "saved_entry=")))
	var out string
	for i, id := range ids {
		if entry := read(disk, entriesDir+id+".conf"); i == saved || args[0] == "--info=ALL" {
			out += fmt.Sprintf("index=%d\nkernel=\"/boot%s\"\nargs=\"%s\"\ntitle=\"%s\"\nid=\"%s\"\n",
				i, field(entry, "linux "), field(entry, "options "), field(entry, "title "), id)
		}
	}
	return out, err
}
