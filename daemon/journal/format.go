package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/sriovd/sriovd/daemon/status"
)

// format is the version of the records that this program writes, and the newest that it reads.
const format = 1

// ErrNewer is returned for a journal that a later version of sriovd wrote.
var ErrNewer = errors.New("it was written by a newer sriovd; install that version again, or remove the file to start afresh")

// Event is something that sriovd did or was about to do.
type Event struct {
	Time      time.Time    `json:"time"`
	Operation string       `json:"operation,omitempty"`
	Phase     status.Phase `json:"phase,omitempty"`
	Message   string       `json:"message,omitempty"`
}

// sections is a State by its top-level keys.
type sections map[string]json.RawMessage

// record is an event with the sections that it changed. Null clears one.
type record struct {
	Event
	Set sections `json:"set,omitempty"`
}

// envelope is one line. Every format keeps its "format" key, so that an older reader can tell.
type envelope struct {
	Format   int             `json:"format"`
	Checksum string          `json:"crc32"`
	Record   json.RawMessage `json:"record"`
}

func checksum(body []byte) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE(body)) }

func (r record) line() ([]byte, error) {
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, `{"format":%d,"crc32":%q,"record":%s}`+"\n", format, checksum(body), body), nil
}

func parseLine(line []byte) (record, error) {
	var e envelope
	var r record
	err := json.Unmarshal(line, &e)
	switch {
	case e.Format > format:
		return r, ErrNewer
	case err != nil:
		return r, err
	case e.Format < 1:
		return r, errors.New("no format version")
	case e.Checksum != checksum(e.Record):
		return r, errors.New("wrong checksum")
	}
	return r, json.Unmarshal(e.Record, &r)
}

// Contents is what a journal holds.
type Contents struct {
	State  State
	Events []Event
}

// parse replays a journal. torn is set if its last line was cut short and has been dropped.
func parse(text []byte) (contents Contents, torn bool, err error) {
	all, number := sections{}, 0
	var damage error
	for line := range bytes.Lines(text) {
		number++
		text = text[len(line):]
		r, err := parseLine(line)
		switch {
		case errors.Is(err, ErrNewer):
			return Contents{}, false, err
		// A power cut leaves a line without its end, or with blocks that were never written.
		case len(text) == 0 && (!bytes.HasSuffix(line, []byte("\n")) || bytes.IndexByte(line, 0) >= 0):
			torn = true
		case err != nil && damage == nil:
			damage = fmt.Errorf("line %d: %w", number, err)
		case err == nil:
			for key, value := range r.Set {
				all[key] = value
			}
			if r.Message != "" {
				contents.Events = append(contents.Events, r.Event)
			}
		}
	}
	if damage != nil {
		return Contents{}, false, damage
	}
	whole, err := json.Marshal(all)
	if err == nil {
		err = json.Unmarshal(whole, &contents.State)
	}
	if err != nil {
		return Contents{}, false, err
	}
	return contents, torn, nil
}

func split(state State) (sections, error) {
	whole, err := json.Marshal(state)
	if err != nil {
		return nil, err
	}
	all := sections{}
	return all, json.Unmarshal(whole, &all)
}

// since returns the sections that differ from earlier ones.
func (s sections) since(earlier sections) sections {
	changed := sections{}
	for key, value := range s {
		if !bytes.Equal(value, earlier[key]) {
			changed[key] = value
		}
	}
	for key := range earlier {
		if _, kept := s[key]; !kept {
			changed[key] = json.RawMessage("null")
		}
	}
	return changed
}
