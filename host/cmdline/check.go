package cmdline

import (
	"errors"
	"fmt"
	"strings"
)

const (
	// MaxLine is the longest line that amd64 and arm64 kernels take whole.
	MaxLine = 2047
	maxArg  = 1024
	// special is what a shell, sed or GRUB acts on. grubby hands arguments to all three unescaped.
	special = "$`;&|<>{}'\\"
)

// Check refuses an argument that some bootloader would change, drop or run.
func Check(a Arg) error {
	if len(a) > maxArg {
		return fmt.Errorf("kernel argument %.20q... is %d bytes long; the limit is %d", a, len(a), maxArg)
	}
	if err := fault(a); err != nil {
		return fmt.Errorf("kernel argument %q %w", a, err)
	}
	return nil
}

func fault(a Arg) error {
	text := string(a)
	for _, c := range text {
		switch {
		case c < ' ' || c == 0x7f:
			return fmt.Errorf("holds the control character %q; take it out", c)
		case c > 0x7f:
			return fmt.Errorf("holds %q (%U), which is not ASCII; retype it", c, c)
		case strings.ContainsRune(special, c):
			return fmt.Errorf("holds %q, which not every bootloader passes on as typed; set this argument in the bootloader by hand", c)
		}
	}
	name, value, _ := strings.Cut(text, "=")
	inner, _ := a.Value()
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("is empty; take it out")
	case a.open():
		return errors.New("has an unbalanced quote; close it")
	case len(Parse(text)) > 1 || Parse(text)[0] != a:
		return errors.New(`holds a space; give each argument its own entry, or quote the value as in name="a b"`)
	case a.Same("--"):
		return errors.New("would hand the arguments after it to init; take it out")
	case name == "":
		return errors.New(`has no name before "="; add one`)
	case strings.Contains(name, `"`) || strings.Contains(inner, `"`) || (value != inner && value != `"`+inner+`"`):
		return errors.New(`has quotes that GRUB would change; quote only a whole value, as in name="a b"`)
	case strings.ContainsAny(name, "#*?[]()!^~"):
		return errors.New("has punctuation in its name that a bootloader would act on; check the name")
	}
	return checkHugePages(a)
}
