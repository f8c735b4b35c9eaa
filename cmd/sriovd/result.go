package main

import (
	"errors"
	"fmt"

	"github.com/sriovd/sriovd/daemon"
)

// reportResult prints what a command did to the host, even if it then failed, and returns that failure.
func (a *app) reportResult(f format, result daemon.Result, failure error, ifNothing string) error {
	eventful := len(result.Done)+len(result.Refused)+len(result.Problems) > 0
	if failure != nil && !eventful && len(result.Warnings) == 0 {
		return failure
	}
	result.Done, result.Refused = listed(result.Done), listed(result.Refused)
	result.Problems, result.Warnings = listed(result.Problems), listed(result.Warnings)
	return errors.Join(failure, report(a, f, result, func(out *printer, r daemon.Result) {
		switch {
		case len(r.Done) > 0:
			for _, line := range r.Done {
				out.line(green.of("done"), plain("  "+line.String()))
			}
		case eventful || failure != nil:
			out.linef("Nothing was changed.")
		default:
			out.line(plain(ifNothing))
		}
		out.list(red.of("Refused:"), r.Refused)
		out.list(red.of("Problems:"), r.Problems)
		out.list(yellow.of("Warnings:"), r.Warnings)
		if r.RebootDue {
			out.line()
			out.line(yellow.of("A reboot is due:"), plain(" the boot settings are staged, and take effect at the next boot."))
		}
	}))
}

// explainRunning adds the remedy where a command meets the daemon's lock.
func explainRunning(err error, remedy string) error {
	if errors.Is(err, daemon.ErrRunning) {
		return fmt.Errorf("%w; %s", err, remedy)
	}
	return err
}
