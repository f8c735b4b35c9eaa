package cluster

import (
	"fmt"
	"strconv"
	"syscall"
)

// Port is a loopback TCP port that the kernel hands to nobody else, even while its server is down.
type Port struct {
	fd     int
	number int
}

// ReservePort binds a free port without listening on it. Linux still lets a server that sets
// SO_REUSEADDR, as Go and QEMU do, listen there; with no server, connections are refused.
func ReservePort() (*Port, error) {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("reserving a loopback port: %w", err)
	}
	number, err := bindLoopback(fd)
	if err != nil {
		_ = syscall.Close(fd)
		return nil, fmt.Errorf("reserving a loopback port: %w", err)
	}
	return &Port{fd: fd, number: number}, nil
}

func bindLoopback(fd int) (int, error) {
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return 0, err
	}
	addr, err := syscall.Getsockname(fd)
	if err != nil {
		return 0, err
	}
	return addr.(*syscall.SockaddrInet4).Port, nil
}

// Addr is the port as host:port.
func (p *Port) Addr() string { return "127.0.0.1:" + strconv.Itoa(p.number) }

// Release gives the port back.
func (p *Port) Release() {
	_ = syscall.Close(p.fd)
	p.fd = -1
}
