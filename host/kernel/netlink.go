package kernel

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"syscall"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Reading is done here rather than by the netlink library, which asks for VF
// details in every look-up and has a fixed buffer that a large PF overflows.

var errInconsistent = errors.New("the list kept changing while it was read")

type socket int

func dial(protocol int) (socket, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
	return socket(fd), err
}

func (s socket) close() { unix.Close(int(s)) }

// ask sends one request on a socket of its own, and returns the replies' bodies.
func ask(protocol int, request *nl.NetlinkRequest) ([][]byte, error) {
	s, err := dial(protocol)
	if err != nil {
		return nil, err
	}
	defer s.close()
	return s.ask(request)
}

func (s socket) ask(request *nl.NetlinkRequest) ([][]byte, error) {
	const attempts = 20 // pods that start meanwhile disturb a dump
	for range attempts {
		if bodies, err := s.askOnce(request); !errors.Is(err, errInconsistent) {
			return bodies, err
		}
	}
	return nil, errInconsistent
}

func (s socket) askOnce(request *nl.NetlinkRequest) (bodies [][]byte, failure error) {
	if err := unix.Sendto(int(s), request.Serialize(), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return nil, err
	}
	for {
		messages, err := s.receive()
		if err != nil {
			return nil, err
		}
		for _, m := range messages {
			if m.Header.Flags&unix.NLM_F_DUMP_INTR != 0 {
				failure = errInconsistent
			}
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				if code := int32(u32(m.Data, 0)); code < 0 {
					return nil, syscall.Errno(-code)
				}
				return bodies, failure
			}
			bodies = append(bodies, m.Data)
			if m.Header.Flags&unix.NLM_F_MULTI == 0 {
				return bodies, failure
			}
		}
	}
}

// receive reads one datagram, however large.
func (s socket) receive() ([]syscall.NetlinkMessage, error) {
	read := func(buffer []byte, flags int) (int, error) {
		return uninterrupted(func() (int, error) {
			n, _, err := unix.Recvfrom(int(s), buffer, flags)
			return n, err
		})
	}
	size, err := read(nil, unix.MSG_PEEK|unix.MSG_TRUNC)
	if err != nil {
		return nil, err
	}
	buffer := make([]byte, align(size))
	if _, err := read(buffer, 0); err != nil {
		return nil, err
	}
	return syscall.ParseNetlinkMessage(buffer)
}

func align(n int) int { return (n + 3) &^ 3 }

// attribute splits off the first attribute. Its kind is 0 if there is none.
func attribute(data []byte) (kind uint16, value, rest []byte) {
	length := int(u16(data, 0))
	if length < unix.SizeofRtAttr || length > len(data) {
		return 0, nil, nil
	}
	return attributeKind(data), data[unix.SizeofRtAttr:length], from(data, align(length))
}

func attributeKind(data []byte) uint16 {
	return u16(data, 2) &^ (unix.NLA_F_NESTED | unix.NLA_F_NET_BYTEORDER)
}

func attributes(data []byte) iter.Seq2[uint16, []byte] {
	return func(yield func(uint16, []byte) bool) {
		for rest := data; len(rest) > 0; {
			var kind uint16
			var value []byte
			if kind, value, rest = attribute(rest); !yield(kind, value) {
				return
			}
		}
	}
}

// These read as empty or zero beyond the end, so that a short message cannot cause a panic.

func from(data []byte, offset int) []byte { return data[min(offset, len(data)):] }

func field(data []byte, offset, size int) []byte {
	if len(data) < offset+size {
		return make([]byte, size)
	}
	return data[offset : offset+size]
}

func u8(data []byte, offset int) uint8   { return field(data, offset, 1)[0] }
func u16(data []byte, offset int) uint16 { return binary.NativeEndian.Uint16(field(data, offset, 2)) }
func u32(data []byte, offset int) uint32 { return binary.NativeEndian.Uint32(field(data, offset, 4)) }

func text(data []byte) string {
	data, _, _ = bytes.Cut(data, []byte{0})
	return string(data)
}
