package journal

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/host/kernel"
	"github.com/sriovd/sriovd/test/sim"
)

func noon() time.Time { return time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, files Files) *Journal {
	t.Helper()
	j, err := Open(files, clocktesting.NewFakePassiveClock(noon()))
	must(t, err)
	return j
}

// count commits a state that tests can tell from others by one number.
func count(j *Journal, n int) error {
	return j.Commit(fmt.Sprint("change ", n), func(s *State) { s.Reboots, s.AppliedHash = n, fmt.Sprint("hash", n) })
}

// counted returns a machine whose closed journal has counted to n, and that journal's text.
func counted(t testing.TB, n int) (*sim.Machine, []byte) {
	t.Helper()
	m := sim.New(sim.Config{})
	j := open(t, m)
	defer j.Close()
	for i := 1; i <= n; i++ {
		must(t, count(j, i))
	}
	return m, text(m, Path)
}

func text(m *sim.Machine, path string) []byte {
	data, _ := m.ReadFile(path)
	return data
}

func expectOnDisk(t *testing.T, m *sim.Machine, n int) {
	t.Helper()
	got, err := Read(m)
	must(t, err)
	if got.State.Reboots != n || got.State.AppliedHash != fmt.Sprint("hash", n) {
		t.Fatalf("the disk holds %d (%s), want %d", got.State.Reboots, got.State.AppliedHash, n)
	}
}

func TestPromiseResumeWhatWasCommittedSurvivesAPowerCut(t *testing.T) {
	m := sim.New(sim.Config{})
	for n := 1; n <= 3; n++ {
		must(t, count(open(t, m), n))
		m.PowerCut()
		expectOnDisk(t, m, n)
	}
	if events := open(t, m).Events; len(events) != 3 || events[2].Message != "change 3" {
		t.Errorf("the history is %v", events)
	}
}

// unsynced appends change 3 to a journal, and dies before the sync.
func unsynced(t *testing.T) (m *sim.Machine, length int) {
	m, before := counted(t, 2)
	p := m.Process()
	j := open(t, p)
	p.SetHook(func(_ string, do func() error) error { defer p.Kill(); return do() })
	if count(j, 3) == nil {
		t.Fatal("a commit succeeded without its sync")
	}
	return m, len(text(m, Path)) - len(before)
}

func TestPromiseResumeALastLineTornAtAnyLengthIsDropped(t *testing.T) {
	_, length := unsynced(t)
	for kept := range length {
		m, _ := unsynced(t)
		m.TearWrites(kept)
		m.PowerCut()
		j := open(t, m)
		if j.Damage != nil || j.State.Reboots != 2 {
			t.Fatalf("with %d bytes kept: state %d, damage %v", kept, j.State.Reboots, j.Damage)
		}
		must(t, count(j, 4))
		expectOnDisk(t, m, 4)
	}
}

func TestPromiseResumeALastLineWithUnwrittenBlocksIsDropped(t *testing.T) {
	m, whole := counted(t, 3)
	clear(whole[len(whole)-40 : len(whole)-20])
	must(t, m.ReplaceFile(Path, whole, 0o600))
	expectOnDisk(t, m, 2)
}

func TestPromiseResumeWhatASuccessorReadsStaysRead(t *testing.T) {
	m, _ := unsynced(t)
	if got := open(t, m).State.Reboots; got != 3 {
		t.Fatalf("the successor read %d", got)
	}
	m.PowerCut()
	expectOnDisk(t, m, 3)
}

func TestDamageAtAnyByteIsMovedAside(t *testing.T) {
	m, whole := counted(t, 3)
	for at := range len(whole) - 1 { // without its last byte, the last line is a torn one
		damaged := bytes.Clone(whole)
		damaged[at] = '~'
		must(t, m.ReplaceFile(Path, damaged, 0o600))
		j := open(t, m)
		if j.Damage == nil || !strings.Contains(j.Damage.Error(), DamagedPath) || !reflect.DeepEqual(j.Contents, Contents{}) {
			t.Fatalf("byte %d: damage %v, contents %+v", at, j.Damage, j.Contents)
		}
		must(t, count(j, 9))
		expectOnDisk(t, m, 9)
		if !bytes.Equal(text(m, DamagedPath), damaged) {
			t.Fatalf("byte %d: the damaged file was not kept", at)
		}
		j.Close()
	}
}

func TestDamageOnAReadOnlyDiskIsMovedAsideOnceItCanBe(t *testing.T) {
	m := sim.New(sim.Config{})
	must(t, m.ReplaceFile(Path, []byte("rubbish\n"), 0o600))
	m.SetDisk(sim.DiskReadOnly)
	j := open(t, m)
	m.SetDisk(sim.DiskHealthy)
	must(t, count(j, 1))
	expectOnDisk(t, m, 1)
	if got := string(text(m, DamagedPath)); got != "rubbish\n" {
		t.Errorf("kept %q", got)
	}
}

func TestANewerFormatIsRefusedAndNeverOverwritten(t *testing.T) {
	_, old := counted(t, 2)
	const newer = `{"format":2,"crc32":["of another shape"]}`
	for _, content := range []string{newer + "\n", newer, string(old) + newer + "\n", "rubbish\n" + newer + "\n"} {
		m := sim.New(sim.Config{})
		must(t, m.ReplaceFile(Path, []byte(content), 0o600))
		j := open(t, m)
		j.Note("noted", func(s *State) { s.Established = true })
		_, readErr := Read(m)
		for _, err := range []error{j.Refusal, j.Err(), count(j, 5), j.Erase(), readErr} {
			if !errors.Is(err, ErrNewer) {
				t.Errorf("%q: got %v", content, err)
			}
		}
		if string(text(m, Path)) != content || m.Exists(DamagedPath) {
			t.Errorf("%q was touched", content)
		}
	}
}

func TestADiskThatRefusesWritesIsCaughtUpLater(t *testing.T) {
	for state, cause := range map[sim.DiskState]error{sim.DiskFull: syscall.ENOSPC, sim.DiskReadOnly: syscall.EROFS} {
		m, _ := counted(t, 2)
		j := open(t, m)
		m.SetDisk(state)
		j.Note("noted", func(s *State) { s.Established = true })
		if err := count(j, 3); !errors.Is(err, cause) || !errors.Is(j.Err(), cause) {
			t.Fatalf("got %v and %v, want %v", err, j.Err(), cause)
		}
		expectOnDisk(t, m, 2)

		m.SetDisk(sim.DiskHealthy)
		j.Note("", func(*State) {})
		must(t, j.Err())
		m.PowerCut()
		expectOnDisk(t, m, 2)
		if got := open(t, m); !got.State.Established || len(got.Events) != 3 {
			t.Errorf("after %v, the note is lost: %+v", cause, got.Contents)
		}
	}
}

func TestACommitThatFailsLeavesTheStateUnchanged(t *testing.T) {
	for _, failing := range []string{"append", "sync"} {
		m := sim.New(sim.Config{})
		p := m.Process()
		j := open(t, p)
		operation := func() *Operation {
			return &Operation{ID: "a", Phase: status.Draining, Failure: &Failure{Message: "first"}}
		}
		must(t, j.Commit("begin", func(s *State) { s.Operation = operation() }))
		p.SetHook(func(effect string, do func() error) error {
			if strings.HasPrefix(effect, failing) {
				return syscall.EIO
			}
			return do()
		})
		err := j.Commit("cordon", func(s *State) { s.Reboots, s.Operation.Cordoned, s.Operation.Failure.Message = 1, true, "second" })
		want := State{Operation: operation()}
		if !errors.Is(err, syscall.EIO) || !reflect.DeepEqual(j.State, want) || len(j.Events) != 1 {
			t.Fatalf("%s: got %v, and %+v", failing, err, j.Contents)
		}
		p.SetHook(nil)
		j.Note("", func(*State) {})
		if got, err := Read(m); err != nil || !reflect.DeepEqual(got.State, want) {
			t.Errorf("%s: the disk holds %+v (%v)", failing, got.State, err)
		}
	}
}

func TestASecondWriterIsRefusedAndAReaderIsNot(t *testing.T) {
	m, before := counted(t, 1)
	first, clock := m.Process(), clocktesting.NewFakePassiveClock(noon())
	open(t, first)
	if _, err := Open(m.Process(), clock); !errors.Is(err, kernel.ErrLocked) {
		t.Fatalf("got %v", err)
	}
	reader, err := OpenReadOnly(m, clock)
	must(t, err)
	if reader.State.Reboots != 1 || count(reader, 2) == nil || reader.Erase() == nil || !bytes.Equal(text(m, Path), before) {
		t.Error("a reader could not read, or could write")
	}
	first.Kill()
	must(t, count(open(t, m.Process()), 2))
}

func TestCompactionKeepsTheFileBounded(t *testing.T) {
	m := sim.New(sim.Config{})
	j := open(t, m)
	for n := 1; n <= 1000; n++ {
		source := config.Source{Name: "config.toml", Text: strings.Repeat(fmt.Sprintf("%4d", n), 512)}
		j.Note("", func(s *State) { s.Config = []config.Source{source} })
		must(t, count(j, n))
		if size := len(text(m, Path)); size > 2*slack {
			t.Fatalf("%d bytes after %d changes", size, n)
		}
		if n%333 == 0 {
			m.PowerCut()
			j = open(t, m)
		}
	}
	m.PowerCut()
	got := open(t, m)
	if !reflect.DeepEqual(got.State, j.State) || len(got.Events) < keptEvents || got.Events[len(got.Events)-1].Message != "change 1000" {
		t.Errorf("state %d with %d events", got.State.Reboots, len(got.Events))
	}
	if mode := m.Mode(Path); mode != 0o600 {
		t.Errorf("the mode is %v", mode)
	}
}

func TestNoChangeIsNoWriteAndAClearedKeyStaysCleared(t *testing.T) {
	m, before := counted(t, 1)
	j := open(t, m)
	must(t, count(j, 1))
	if !bytes.Equal(text(m, Path), before) {
		t.Error("the same state was written again")
	}
	must(t, j.Commit("", func(s *State) { s.Operation = &Operation{ID: "a"} }))
	must(t, j.Commit("", func(s *State) { *s = State{} }))
	if got, err := Read(m); err != nil || !reflect.DeepEqual(got.State, State{}) {
		t.Errorf("got %+v (%v)", got.State, err)
	}
	must(t, j.Erase())
	if m.Exists(Path) {
		t.Error("Erase left the file")
	}
}
