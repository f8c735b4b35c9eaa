package bootloader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sriovd/sriovd/host/cmdline"
)

// systemdBoot edits the entries in place. bootctl says which is the default, which may be set in an EFI variable.
type systemdBoot struct{ seam Seam }

type bootctlEntry struct {
	ID        string `json:"id"`
	Path      string `json:"path"`
	IsDefault bool   `json:"isDefault"`
}

func (s systemdBoot) look(ctx context.Context) (view, error) {
	out, err := s.seam.Run(ctx, "bootctl", "list", "--json=short")
	var entries []bootctlEntry
	if err == nil {
		err = json.Unmarshal(out, &entries)
	}
	if err != nil {
		return view{}, fmt.Errorf("listing the boot entries: %w; check that the EFI partition is mounted, and that systemd is 251 or later", err)
	}
	at := slices.IndexFunc(entries, func(e bootctlEntry) bool { return e.IsDefault })
	if at < 0 {
		return view{}, errors.New("bootctl lists no default entry; choose one with bootctl set-default")
	}
	readOnly := fmt.Sprintf("the default entry %s has no options that can be edited, as with a unified kernel image; build the arguments into the image", entries[at].ID)
	if !strings.HasSuffix(entries[at].Path, ".conf") {
		return running(s.seam, readOnly)
	}
	chosen, err := readEntry(s.seam, entries[at].Path)
	if err != nil {
		return view{}, err
	}
	if len(chosen.places) == 0 {
		return running(s.seam, readOnly)
	}
	l := layout{seam: s.seam}
	if l.old, err = loadRecord(s.seam); err != nil {
		return view{}, err
	}
	if err := l.addEntries(chosen); err != nil {
		return view{}, err
	}
	if err := l.addKernelCmdline(chosen); err != nil {
		return view{}, err
	}
	v := view{edit: l.old.Edit, unfinished: l.unfinished()}
	v.line, v.base = chosen.lines()
	v.stage = func(ctx context.Context, edit cmdline.Edit) error { return l.stage(ctx, edit, s) }
	return v, nil
}
