package bootloader

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/sriovd/sriovd/host/cmdline"
)

// recordPath is in /etc so that it shares the fate of the files it describes, in a snapshot or an ostree rollback.
const recordPath = "/etc/kernel/sriovd.json"

const recordVersion = 1

// A record says what sriovd owns. It is written before a change, and again after it with Done set.
type record struct {
	Version int              `json:"version"`
	Edit    cmdline.Edit     `json:"edit"`
	Done    bool             `json:"done"`
	Claims  map[string]claim `json:"claims"` // by the place that holds a line
	// Created is set if sriovd made /etc/kernel/cmdline.
	Created bool `json:"created,omitempty"`
	// Booted names what was running: the ostree deployment, or else the boot.
	Booted string `json:"booted,omitempty"`
}

func newRecord(edit cmdline.Edit) record {
	return record{Version: recordVersion, Edit: edit, Claims: map[string]claim{}}
}

func (r record) exists() bool { return r.Version != 0 }

func (r record) unfinished() bool { return r.exists() && !r.Done }

func decodeRecord(file string, data []byte) (record, error) {
	var r record
	if err := json.Unmarshal(data, &r); err != nil || r.Version < 1 {
		return record{}, fmt.Errorf("%s is damaged, so sriovd cannot tell which arguments are its own; restore the file, or delete it and correct the arguments by hand", file)
	}
	if r.Version > recordVersion {
		return record{}, fmt.Errorf("%s was written by a newer sriovd; upgrade this one", file)
	}
	return r, nil
}

func loadRecord(seam Seam) (record, error) {
	data, found, err := readOptional(seam, recordPath)
	if !found {
		return record{}, err
	}
	return decodeRecord(recordPath, []byte(data))
}

func (r record) save(seam Seam) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return seam.ReplaceFile(recordPath, append(data, '\n'), 0o600)
}

// A claim is sriovd's part in one line.
type claim struct {
	// Base is the line without sriovd, as it was written.
	Base string `json:"base"`
	// Edits are those that the line may hold, the wanted one first.
	Edits []cmdline.Edit `json:"edits"`
}

// resolve splits a line, which others may have changed since, into their part and our edit.
func (c claim) resolve(line cmdline.Line) (base cmdline.Line, edit cmdline.Edit) {
	recorded, have := cmdline.Parse(c.Base), unitsOf(line)
	nearest := -1
	for _, candidate := range c.Edits {
		expected := recorded.Apply(candidate)
		if same(expected, line) {
			return recorded, candidate
		}
		if distance := unitsOf(expected).distance(have); nearest < 0 || distance < nearest {
			nearest, edit = distance, candidate
		}
	}
	return undo(line, recorded, edit), edit
}

// undo takes an edit that was made to recorded out of a line that has changed since.
func undo(line, recorded cmdline.Line, edit cmdline.Edit) cmdline.Line {
	head, tail := line.Split()
	before, _ := recorded.Split()
	have, original, kept := unitsOf(head), unitsOf(before), unitsOf(before.Apply(cmdline.Edit{Remove: edit.Remove}))
	for _, ours := range unitsOf(edit.Add) {
		// Copies up to the number that was there before, and copies after ours, are someone else's.
		if at := have.find(ours, kept.count(ours)); at >= 0 {
			have = slices.Delete(have, at, at+1)
		}
	}
	next := 0
	for i, theirs := range original {
		at := have.find(theirs, original[:i].count(theirs))
		switch {
		case at >= 0:
			next = at + 1
		case kept.count(theirs) == 0:
			have = slices.Insert(have, next, theirs)
			next++
		}
	}
	return append(have.line(), tail...)
}

// holds reports whether a line is base with an edit, in any order.
func holds(line, base cmdline.Line, edit cmdline.Edit) bool {
	return unitsOf(line).distance(unitsOf(base.Apply(edit))) == 0
}
