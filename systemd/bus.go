package systemd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

const (
	privateSocket = "/run/systemd/private" // systemd itself, for root, with no bus in between
	busSocket     = "/run/dbus/system_bus_socket"
	// busTimeout bounds one conversation. It is D-Bus's customary limit.
	busTimeout = 25 * time.Second

	systemdName      = "org.freedesktop.systemd1"
	systemdPath      = "/org/freedesktop/systemd1"
	managerInterface = systemdName + ".Manager"
	unitInterface    = systemdName + ".Unit"
	serviceInterface = systemdName + ".Service"

	dbusError = "org.freedesktop.DBus.Error."
)

// conversation is one connection, for one question. It ends with its context.
type conversation struct {
	ctx  context.Context
	conn *dbus.Conn
	end  func()
}

// askSystemd prefers the private socket, which works before the bus is up. Others than root get the bus.
func (m *Manager) askSystemd(ctx context.Context) (*conversation, error) {
	c, err := m.converse(ctx, privateSocket)
	if err == nil {
		return c, nil
	}
	if c, busErr := m.converse(ctx, busSocket); busErr == nil {
		return c, nil
	}
	return nil, fmt.Errorf("cannot reach systemd: %w; sriovd needs to run as root on a host that systemd has booted", err)
}

func (m *Manager) converse(ctx context.Context, socket string) (*conversation, error) {
	ctx, cancel := context.WithTimeout(ctx, busTimeout)
	raw, err := new(net.Dialer).DialContext(ctx, "unix", m.path(socket))
	if err != nil {
		cancel()
		return nil, err
	}
	// Authentication and writes know no context; closing the socket ends them.
	context.AfterFunc(ctx, func() { raw.Close() })
	c := &conversation{ctx: ctx, end: cancel}
	if err := c.greet(raw.(*net.UnixConn), socket == busSocket); err != nil {
		err = c.cause(err)
		cancel()
		return nil, fmt.Errorf("%s: %w", socket, err)
	}
	return c, nil
}

func (c *conversation) greet(raw *net.UnixConn, isBus bool) (err error) {
	if c.conn, err = dbus.DialUnix(raw, dbus.WithContext(c.ctx)); err != nil {
		return err
	}
	if err := c.conn.Auth([]dbus.Auth{dbus.AuthExternal(strconv.Itoa(os.Geteuid()))}); err != nil {
		return err
	}
	if isBus {
		return c.conn.Hello()
	}
	awaitRead(c.ctx, raw)
	return nil
}

// awaitRead waits until the peer has read all that we sent. A call that systemd reads together with
// the last line of authentication can lie in its buffer, unanswered, until more arrives.
func awaitRead(ctx context.Context, conn *net.UnixConn) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return
	}
	for pause := 50 * time.Microsecond; ctx.Err() == nil; pause = min(2*pause, 10*time.Millisecond) {
		var unread int
		if raw.Control(func(fd uintptr) { unread, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }) != nil || err != nil || unread == 0 {
			return
		}
		time.Sleep(pause)
	}
}

// cause prefers the context's error to the broken connection that follows from it.
func (c *conversation) cause(err error) error {
	if err != nil && c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	return err
}

// property is one value to fetch.
type property struct {
	path        dbus.ObjectPath
	iface, name string
	into        any  // a pointer
	optional    bool // older versions lack it: leave into as it is
}

func managerProperty(name string, into any) property {
	return property{path: systemdPath, iface: managerInterface, name: name, into: into}
}

func unitProperty(unit, name string, into any) property {
	path := dbus.ObjectPath(systemdPath + "/unit/" + sdbus.PathBusEscape(unit))
	return property{path: path, iface: unitInterface, name: name, into: into}
}

func serviceProperty(unit, name string, into any) property {
	p := unitProperty(unit, name, into)
	p.iface, p.optional = serviceInterface, true
	return p
}

// fetch sends all its questions before it waits for an answer, so that they take one round trip.
func (c *conversation) fetch(destination string, properties ...property) error {
	calls := make([]*dbus.Call, len(properties))
	for i, p := range properties {
		calls[i] = c.conn.Object(destination, p.path).GoWithContext(c.ctx,
			"org.freedesktop.DBus.Properties.Get", dbus.FlagNoAutoStart, nil, p.iface, p.name)
	}
	for i, p := range properties {
		var value dbus.Variant
		err := (<-calls[i].Done).Store(&value)
		if p.optional && isBusError(err, dbusError+"UnknownProperty", dbusError+"UnknownInterface") {
			continue
		}
		if err == nil {
			err = value.Store(p.into)
		}
		if err != nil {
			return fmt.Errorf("reading %s of %s: %w", p.name, p.path, c.cause(err))
		}
	}
	return nil
}

// fetchFromSystemd is one whole conversation.
func (m *Manager) fetchFromSystemd(ctx context.Context, properties ...property) error {
	c, err := m.askSystemd(ctx)
	if err != nil {
		return err
	}
	defer c.end()
	if err := c.fetch(systemdName, properties...); err != nil {
		return fmt.Errorf("systemd does not answer: %w", err)
	}
	return nil
}

func isBusError(err error, names ...string) bool {
	busErr, ok := errors.AsType[dbus.Error](err)
	return ok && slices.Contains(names, busErr.Name)
}

// job is a unit's queued job. An ID of 0 means that there is none.
type job struct {
	ID   uint32
	Path dbus.ObjectPath
}
