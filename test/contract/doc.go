// Package contract holds the simulator to the real kernel's behaviour: one suite runs on both.
//
// Plain `go test` runs it on the simulator. To run it on a kernel, build it with
// `go test -c`, and run that as root in the test VM, with sriovd stopped and the
// flag -real-kernel. It destroys VFs and reloads igb, so it refuses any other machine.
package contract
