// Command sriovd programs SR-IOV VFs and kernel parameters on Kubernetes nodes.
// This package holds flags and printing, one file a command.
package main

import (
	"context"
	"os"
)

// version is set by the linker: -X main.version=…
var version = "devel"

func main() {
	os.Exit(execute(context.Background(), thisProcess(), os.Args[1:]))
}
