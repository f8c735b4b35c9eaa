package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/sriovd/sriovd/test/sim"
)

// samples returns the journals that releases have written. They are only ever added to.
func samples(t testing.TB) map[string][]byte {
	names, _ := filepath.Glob("testdata/*.journal")
	if len(names) == 0 {
		t.Fatal("testdata holds no sample journal")
	}
	all := map[string][]byte{}
	for _, name := range names {
		content, err := os.ReadFile(name)
		must(t, err)
		all[name] = content
	}
	return all
}

// plain reads JSON without the program's types, which would hide a key that they have lost.
func plain(t *testing.T, text []byte) (value map[string]any) {
	must(t, json.Unmarshal(text, &value))
	return value
}

func TestWhatAReleaseStoredOpensWhole(t *testing.T) {
	for name, content := range samples(t) {
		stored, events := map[string]any{}, 0
		for line := range bytes.Lines(content) {
			r := plain(t, line)["record"].(map[string]any)
			set, _ := r["set"].(map[string]any)
			for key, value := range set {
				if stored[key] = value; value == nil {
					delete(stored, key)
				}
			}
			if r["message"] != nil {
				events++
			}
		}
		m := sim.New(sim.Config{})
		must(t, m.ReplaceFile(Path, content, 0o600))
		j := open(t, m)
		must(t, errors.Join(j.Damage, j.Err(), j.compact()))
		got, err := Read(m)
		must(t, err)
		state, err := json.Marshal(got.State)
		must(t, err)
		if !reflect.DeepEqual(plain(t, state), stored) || len(got.Events) != events {
			t.Errorf("%s opened as %s, with %d of %d events", name, state, len(got.Events), events)
		}
	}
}

// noteFields records, for each field of each struct under a value, whether it is ever set.
func noteFields(v reflect.Value, set map[string]bool) {
	switch v.Kind() {
	case reflect.Pointer:
		noteFields(v.Elem(), set)
	case reflect.Map, reflect.Slice:
		for _, item := range v.Seq2() {
			noteFields(item, set)
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && v.Type() != reflect.TypeFor[time.Time](); i++ {
			name := v.Type().String() + "." + v.Type().Field(i).Name
			set[name] = set[name] || !v.Field(i).IsZero()
			noteFields(v.Field(i), set)
		}
	default:
	}
}

func TestTheSamplesSetEveryField(t *testing.T) {
	set := map[string]bool{}
	for _, content := range samples(t) {
		contents, _, err := parse(content)
		must(t, err)
		noteFields(reflect.ValueOf(contents), set)
	}
	for name, isSet := range set {
		if !isSet {
			t.Errorf("no sample sets %s; add a journal that does to testdata, and leave the others as they are", name)
		}
	}
}

// FuzzParse reads its input as a file, and as a record under a right checksum, which chance would never give it.
func FuzzParse(f *testing.F) {
	for _, content := range samples(f) {
		for line := range bytes.Lines(content) {
			var e envelope
			must(f, json.Unmarshal(line, &e))
			f.Add(line)
			f.Add([]byte(e.Record))
		}
	}
	f.Add([]byte(`{"format":2}`))
	f.Add([]byte(`{"message":"m","set":{"reboots":1,"operation":{"admitted":"node"},"labels":null}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		checkOpens(t, input)
		checkOpens(t, fmt.Appendf(nil, `{"format":1,"crc32":%q,"record":%s}`+"\n", checksum(input), input))
	})
}

// checkOpens holds that any file is refused, kept aside, or read and written again without loss.
func checkOpens(t *testing.T, content []byte) {
	m := sim.New(sim.Config{})
	must(t, m.ReplaceFile(Path, content, 0o600))
	j := open(t, m)
	err := j.Commit("next", func(s *State) { s.Established = !s.Established })
	switch {
	case errors.Is(err, ErrNewer) && bytes.Equal(text(m, Path), content):
		return
	case err != nil:
		t.Fatalf("the journal is of no further use: %v", err)
	case j.Damage != nil && !bytes.Equal(text(m, DamagedPath), content):
		t.Fatal("the damaged file was not kept")
	}
	for range 2 {
		again, err := Read(m)
		must(t, err)
		got, err := split(again.State)
		must(t, err)
		if changed := got.since(j.sections); len(changed) > 0 {
			t.Fatalf("read back as %s, from %s", changed, j.sections)
		}
		must(t, j.compact())
	}
}
