// Command prepare builds the VM image ahead of the tests, so that other work can run beside the build.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/sriovd/sriovd/test/vm"
)

func main() {
	dir, err := vm.Image(context.Background())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("The VM image is in", dir)
}
