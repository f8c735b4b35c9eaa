package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sriovd/sriovd/kube"
	"github.com/sriovd/sriovd/kube/slot"
)

// watchEvery is how often a watch lists the slots, which are few. The Nodes are many and large, so those are watched.
const watchEvery = time.Second

// display shows the latest look, and why it is out of date, if it is.
type display func(f fleet, trouble error) error

type watchedNode struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Unschedulable bool `json:"unschedulable"`
	} `json:"spec"`
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func (w *watchedNode) slim() (*metav1.ObjectMeta, fleetNode) {
	ready := slices.ContainsFunc(w.Status.Conditions, func(c metav1.Condition) bool { return c.Type == "Ready" && c.Status == metav1.ConditionTrue })
	return &w.Metadata, newFleetNode(w.Metadata.Name, w.Metadata.Annotations[kube.AnnotationStatus], ready, w.Spec.Unschedulable)
}

// watchFleet outlasts an outage, since a rollout may reboot the API server's own node.
func watchFleet(ctx context.Context, leases slot.Leases, selector string, view fleet, show display) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	cache := kube.Watch(ctx, leases.API, kube.Source[watchedNode, fleetNode]{
		Path:  "/api/v1/nodes",
		Query: func(string) url.Values { return url.Values{"labelSelector": {selector}} },
		Slim:  (*watchedNode).slim,
		Same:  func(a, b fleetNode) bool { return a == b },
	})
	look := func() error {
		nodes, err := cache.Items()
		if errors.Is(err, kube.ErrConnecting) {
			return nil
		} else if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, 10*watchEvery)
		defer cancel()
		latest, err := withSlots(ctx, leases, nodes, selector == "")
		if err == nil {
			view = latest
		}
		return err
	}
	for trouble := error(nil); ctx.Err() == nil; {
		if err := show(view, trouble); err != nil {
			return err
		}
		if pause(ctx, watchEvery) {
			trouble = look()
		}
	}
	return nil
}

func (a *app) fleetDisplay(f format, fold bool) display {
	if f == formatText && a.onTerminal() {
		return func(view fleet, trouble error) error { return a.redraw(view, trouble, fold) }
	}
	var last *fleet
	var advised []string
	var troubled bool
	return func(view fleet, trouble error) error {
		if trouble != nil && !troubled {
			a.errPrinter().linef("warning: out of touch with the cluster, and trying again: %v", trouble)
		} else if trouble == nil && troubled {
			a.errPrinter().linef("back in touch with the cluster")
		}
		out, now := a.printer(), a.clock.Now()
		switch {
		case f == formatJSON && (last == nil || !reflect.DeepEqual(*last, view)):
			out.err = writeJSON(a.stdout, view, "")
		case f == formatJSON || trouble != nil:
		case last == nil:
			printFleet(out, view, now, false)
			advised = view.advice(now)
		default:
			printChanges(out, *last, view, advised, now)
			advised = view.advice(now)
		}
		last, troubled = &view, trouble != nil
		return out.err
	}
}

// printChanges writes a log of a rollout.
func printChanges(out *printer, before, after fleet, advised []string, now time.Time) {
	stamp := now.Local().Format(time.TimeOnly) + " "
	was := map[string]fleetNode{}
	for _, n := range before.Nodes {
		was[n.Node] = n
	}
	for _, n := range after.Nodes {
		if old := was[n.Node]; old.state() != n.state() || old.Message != n.Message {
			out.linef("%s%s %s %s %s: %s", stamp, n.Node, n.health().text, orDash(string(n.Phase)), n.Reason, n.Message)
		}
		delete(was, n.Node)
	}
	for _, n := range before.Nodes {
		if _, left := was[n.Node]; left {
			out.linef("%s%s is no longer listed", stamp, n.Node)
		}
	}
	slotsNotIn := func(these, others []fleetSlot, verb string) {
		for _, s := range these {
			if !slices.ContainsFunc(others, func(o fleetSlot) bool { return o.Name == s.Name && o.Holder == s.Holder }) {
				out.linef("%s%s %s slot %s", stamp, orDash(s.Holder), verb, s.Name)
			}
		}
	}
	slotsNotIn(before.Slots, after.Slots, "no longer holds")
	slotsNotIn(after.Slots, before.Slots, "holds")
	for _, pool := range before.pausedPools() {
		if !slices.Contains(after.pausedPools(), pool) {
			out.linef("%sPool %s is resumed.", stamp, pool)
		}
	}
	for _, advice := range after.advice(now) {
		if !slices.Contains(advised, advice) {
			out.linef("%s%s", stamp, advice)
		}
	}
	if before.Summary != after.Summary {
		out.line(append([]span{plain(stamp)}, after.Summary.spans()...)...)
	}
}

// redraw paints the screen over, with the summary on top and as many of the most urgent nodes as fit.
func (a *app) redraw(f fleet, trouble error, fold bool) error {
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[K", "\x1b[J"
	columns, rows, _ := a.screen()
	var frame bytes.Buffer
	out, now := a.printer(), a.clock.Now()
	out.w, out.limit = &frame, columns-1 // a full line would lose its last character to clearLine
	out.line(progressBar(f.Summary), plain("  "+now.Local().Format(time.TimeOnly)))
	printProgress(out, f)
	if trouble != nil {
		out.line(red.of("This is out of date: " + trouble.Error()))
	}
	out.line()
	printSlots(out, f, now)
	out.line()
	printNodes(out, f, now, fold)
	lines := strings.Split(strings.TrimSuffix(frame.String(), "\n"), "\n")
	if fit := rows - 2; fit > 0 && len(lines) > fit+1 {
		lines = append(lines[:fit], "and "+count(len(lines)-fit, "more line"))
	}
	_, err := io.WriteString(a.stdout, home+strings.Join(lines, clearLine+"\n")+clearLine+"\n"+clearBelow)
	return err
}

func progressBar(s fleetSummary) span {
	const length = 40
	total := max(s.Nodes-s.Unmanaged, 1)
	done := length * s.Configured / total
	return green.of(fmt.Sprintf("[%s%s] %d%%", strings.Repeat("#", done), strings.Repeat(".", length-done), 100*s.Configured/total))
}
