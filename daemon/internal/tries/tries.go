// Package tries counts the tries at each task, and works out the pause before the next.
package tries

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sriovd/sriovd/daemon/internal/fact"
	"github.com/sriovd/sriovd/daemon/internal/operation"
	"github.com/sriovd/sriovd/daemon/internal/waits"
	"github.com/sriovd/sriovd/daemon/plan"
)

const (
	// Max is how often steps are tried before they are given up.
	Max = 3
	// maxAtBoot is how often a boot works on one PF, whatever comes of it. A PF that leaves and returns gets its Max tries
	// afresh, so without this a card that drops out whenever it is changed would block kubelet for ever.
	maxAtBoot = 10
	// firstPause follows a try. It doubles, up to longestPause or, for drift, longestRepairPause.
	firstPause         = time.Second
	longestPause       = time.Minute
	longestRepairPause = 10 * time.Minute
)

// Task is something that has tries of its own.
type Task string

// The tasks.
const (
	Operation   Task = "operation"
	Restore     Task = "restore"
	Reboot      Task = "reboot"
	HealthCheck Task = "health check"
	OtherPlugin Task = "other plugin"
	repairOf    Task = "repair of "
	bootOf      Task = "boot of "
)

// Repair is the task of a step's PF or kernel parameter, so that one's trouble does not delay another's repair.
func Repair(step *plan.Step) Task {
	if step.PF != "" {
		return repairOf + Task(step.PF)
	}
	return repairOf + Task(step.Target)
}

// Repairs lists the tasks of some steps, once each.
func Repairs(steps plan.Steps) (tasks []Task) {
	for i := range steps {
		tasks = append(tasks, Repair(&steps[i]))
	}
	slices.Sort(tasks)
	return slices.Compact(tasks)
}

// AtBoot lists the tasks that count a boot's work on the PFs of some steps.
func AtBoot(steps plan.Steps) (tasks []Task) {
	for _, address := range steps.PFs() {
		tasks = append(tasks, bootOf+Task(address))
	}
	return tasks
}

func (t Task) is(kind Task) bool { return strings.HasPrefix(string(t), string(kind)) }

// Tally is how a task's tries have gone.
type Tally struct {
	Count     int
	Err       string // of the latest
	NotBefore time.Time
	// done is the steps that have succeeded. Only their coming back makes a success count as a try.
	done plan.Steps
}

// Book has the tallies at one moment. An operation's count is in the journal, so that a crash earns it no more.
type Book struct {
	Tallies map[Task]Tally
	op      *operation.Operation
	now     time.Time
}

// Open returns a book that goes on from some tallies, and leaves those as they are.
func Open(kept map[Task]Tally, op *operation.Operation, now time.Time) Book {
	b := Book{map[Task]Tally{}, op, now}
	maps.Copy(b.Tallies, kept)
	return b
}

// Of returns a task's tally.
func (b Book) Of(task Task) Tally {
	t := b.Tallies[task]
	if task == Operation {
		t.Count, t.Err = b.op.Attempts, b.op.LastError
	}
	return t
}

// Set replaces a task's tally.
func (b Book) Set(task Task, t Tally) {
	if task == Operation {
		b.op.Attempts, b.op.LastError = t.Count, t.Err
	}
	b.Tallies[task] = t
}

// Reset lets tasks start afresh.
func (b Book) Reset(tasks ...Task) {
	for _, task := range tasks {
		b.Set(task, Tally{})
	}
}

// ForgetRepairs resets the repairs that were due before some time.
func (b Book) ForgetRepairs(before time.Time) {
	maps.DeleteFunc(b.Tallies, func(task Task, t Tally) bool { return task.is(repairOf) && t.NotBefore.Before(before) })
}

// ForgetAllRepairs resets every repair.
func (b Book) ForgetAllRepairs() { b.ForgetRepairs(b.now.Add(2 * longestRepairPause)) }

// ForgetBoot lets a boot work on every PF afresh.
func (b Book) ForgetBoot() {
	maps.DeleteFunc(b.Tallies, func(task Task, _ Tally) bool { return task.is(bootOf) })
}

// Tried counts a try, and sets the pause before the next.
func (b Book) Tried(task Task, fault *fact.Fault, done ...plan.Step) {
	t, limit := b.Of(task), longestPause
	if task.is(repairOf) {
		limit, done = longestRepairPause, nil
	}
	t.Err, t.NotBefore = fault.Line(), b.now.Add(waits.Backoff(firstPause, t.Count, limit))
	if fault == nil {
		t.done = slices.Concat(t.done, done)
	}
	// An operation waits for whoever uses a VF. That is no refusal.
	if task != Operation || !fault.Is(fact.VFInUse) {
		t.Count++
	}
	b.Set(task, t)
}

// Backoff is how long a task must wait after a try that failed.
func (b Book) Backoff(task Task) time.Duration {
	if t := b.Of(task); t.Err != "" {
		return t.NotBefore.Sub(b.now)
	}
	return 0
}

// GivenUp says why a task's steps get no more tries, or is empty.
func (b Book) GivenUp(task Task, steps plan.Steps) string {
	for _, address := range steps.PFs() {
		if b.Of(bootOf+Task(address)).Count >= maxAtBoot {
			return fmt.Sprintf("%s is not set up after %d tries in this boot; see dmesg for a card that resets or drops out", address, maxAtBoot)
		}
	}
	t := b.Of(task)
	// Work that has only turned up since, such as for a PF that came late, starts afresh.
	if t.Err == "" && len(t.done) > 0 && len(steps.Without(t.done)) == len(steps) {
		t.Count = 0
		b.Set(task, t)
	}
	switch {
	case t.Count < Max:
		return ""
	case t.Err != "":
		return t.Err
	}
	return DoesNotHold(steps, t.Count)
}

// DoesNotHold describes steps that succeed and are still to be done.
func DoesNotHold(steps plan.Steps, count int) string {
	return fmt.Sprintf("%s does not hold after %d tries; something else may be setting it", steps.Summary(), count)
}
