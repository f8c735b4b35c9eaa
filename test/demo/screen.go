package main

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// screen is what the viewer reads. Any goroutine may write to it.
type screen struct {
	mu    sync.Mutex
	out   io.Writer
	start time.Time
}

func (s *screen) print(text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprint(s.out, text)
}

func (s *screen) heading(text string) { s.print("\n" + text + "\n\n") }

func (s *screen) quote(text string) {
	s.print("    | " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    | ") + "\n\n")
}

func (s *screen) event(who, phase, text string) {
	s.print(fmt.Sprintf("  %5.1fs  %-8s  %-9s  %s\n", time.Since(s.start).Seconds(), who, phase, text))
}

// check shows a claim that holds, and returns one that does not.
func (s *screen) check(holds bool, format string, args ...any) error {
	claim := fmt.Sprintf(format, args...)
	if !holds {
		return fmt.Errorf("it is not true that %s", claim)
	}
	s.print("  ok  " + claim + "\n")
	return nil
}
