package main

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// A status file outlives its daemon, whose ID may go to a process that SIGHUP would end.
func TestOnlyARunningSriovdPassesForTheDaemon(t *testing.T) {
	for _, c := range []struct {
		program, command string
		want             bool
	}{
		{"/usr/bin/sriovd", "run", true},
		{"/opt/bin/sriovd_1.0.0_linux_amd64", "run", true},
		{"/usr/bin/sriovd", "status", false},
		{"/opt/sriovd/podman", "run", false},
	} {
		child := exec.CommandContext(t.Context(), "/bin/sh", "-c", "echo up; read line", c.command)
		child.Args[0] = c.program
		stdin, err := child.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		stdout, err := child.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := child.Start(); err != nil {
			t.Fatal(err)
		}
		if _, err := stdout.Read(make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
		if got := isDaemon(child.Process.Pid); got != c.want {
			t.Errorf("%s %s: got %v", c.program, c.command, got)
		}
		_, _ = stdin.Close(), child.Wait() // it ends for want of input
		if isDaemon(child.Process.Pid) {
			t.Errorf("%s %s passes after its end", c.program, c.command)
		}
	}
	if isDaemon(0) || isDaemon(-1) {
		t.Error("an ID that kill takes for a group passes")
	}
}

func TestSIGHUPAsksForAReload(t *testing.T) {
	reload := hangUps(t.Context())
	if err := syscall.Kill(os.Getpid(), syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	select {
	case <-reload:
	case <-time.After(patience):
		t.Fatal("no reload came")
	}
}
