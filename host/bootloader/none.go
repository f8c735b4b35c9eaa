package bootloader

import (
	"context"

	"github.com/sriovd/sriovd/host/cmdline"
)

// none changes nothing, and expects the next boot to be like this one.
type none struct {
	seam Seam
	why  string
}

func (n none) look(context.Context) (view, error) { return running(n.seam, n.why) }

// running stands in for a next boot that cannot be read.
func running(seam Seam, why string) (view, error) {
	text, err := seam.ReadFile("/proc/cmdline")
	line := cmdline.Parse(string(text))
	return view{line: line, base: line, readOnly: why}, err
}
