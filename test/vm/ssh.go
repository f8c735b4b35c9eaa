package vm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

const (
	handshakeTimeout = time.Minute
	consolePoll      = 100 * time.Millisecond
)

// ErrDisconnected means that the guest went away during a command, which may or may not have run.
var ErrDisconnected = errors.New("the guest went away")

// Run runs a script as root with bash -e -o pipefail, and returns its standard output.
// The error quotes both outputs, and wraps *ssh.ExitError or ErrDisconnected.
// While the guest boots, Run waits for it. A script is never run twice.
func (v *VM) Run(ctx context.Context, script string) (string, error) {
	return v.run(ctx, script, nil)
}

// Put replaces a file atomically, making its directory, and syncs it.
func (v *VM) Put(ctx context.Context, name string, data []byte, mode fs.FileMode) error {
	// The name in between is one that no watcher of a drop-in directory takes for its own.
	dir, temp := Quote(path.Dir(name)), Quote(path.Join(path.Dir(name), ".rig-"+path.Base(name)+"~"))
	_, err := v.run(ctx, fmt.Sprintf("[ -d %s ] || mkdir -p %[1]s; cat >%s; chmod %o %[2]s; mv -T %[2]s %[4]s; sync %[4]s %[1]s",
		dir, temp, mode.Perm(), Quote(name)), data)
	return err
}

// Dial connects to a Unix socket in the guest.
func (v *VM) Dial(ctx context.Context, socket string) (net.Conn, error) {
	conn, err := v.connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn.client.DialContext(ctx, "unix", socket)
}

// Quote makes text one word of a script.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

func (v *VM) run(ctx context.Context, script string, stdin []byte) (string, error) {
	var session *ssh.Session
	var conn *connection
	err := v.await(ctx, func(ctx context.Context) (err error) {
		if conn, err = v.connect(ctx); err != nil {
			return err
		}
		// A guest that hangs never answers, and only closing the connection ends the wait.
		defer context.AfterFunc(ctx, conn.close)()
		session, err = conn.client.NewSession()
		return err
	})
	if err != nil {
		return "", err
	}
	defer session.Close()

	var stdout, stderr bytes.Buffer
	session.Stdin, session.Stdout, session.Stderr = bytes.NewReader(stdin), &stdout, &stderr
	done := make(chan error, 1)
	go func() { done <- session.Run("set -e -o pipefail\n" + script) }()
	select {
	case <-ctx.Done():
		_ = session.Signal(ssh.SIGKILL)
		return "", fmt.Errorf("in the VM: %s: %w", script, ctx.Err())
	case err = <-done:
	}
	if err == nil {
		return stdout.String(), nil
	}
	if exit := (*ssh.ExitError)(nil); !errors.As(err, &exit) {
		err = fmt.Errorf("%w: %w", ErrDisconnected, err)
	}
	return stdout.String(), fmt.Errorf("in the VM: %s: %w\n%s%s", script, err, tail(stdout.String()), tail(stderr.String()))
}

// connection is an SSH connection to one boot.
type connection struct {
	boot   string
	client *ssh.Client
	alive  context.Context
	close  func()
}

// connect returns the open connection, or makes one attempt at a new one.
func (v *VM) connect(ctx context.Context) (*connection, error) {
	v.connMu.Lock()
	defer v.connMu.Unlock()
	boot := v.BootID()
	if v.conn != nil && v.conn.boot == boot && v.conn.alive.Err() == nil {
		return v.conn, nil
	}
	config, err := v.sshConfig()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", v.sshPort.Addr())
	if err != nil {
		return nil, err
	}
	conn := &connection{boot: boot}
	conn.alive, conn.close = context.WithCancel(context.Background())
	go v.closeAtReboot(conn, socket)

	defer context.AfterFunc(ctx, conn.close)()
	transport, channels, requests, err := ssh.NewClientConn(socket, v.sshPort.Addr(), config)
	if err != nil {
		conn.close()
		return nil, err
	}
	conn.client = ssh.NewClient(transport, channels, requests)
	go func() {
		_ = conn.client.Wait()
		conn.close()
	}()
	v.conn = conn
	return conn, nil
}

// closeAtReboot is needed because QEMU keeps its end of a connection open when the guest resets.
func (v *VM) closeAtReboot(conn *connection, socket net.Conn) {
	defer socket.Close()
	defer conn.close()
	for v.BootID() == conn.boot {
		select {
		case <-conn.alive.Done():
			return
		case <-time.After(consolePoll):
		}
	}
}

func (v *VM) disconnect() {
	v.connMu.Lock()
	defer v.connMu.Unlock()
	if v.conn != nil {
		v.conn.close()
	}
}

func (v *VM) sshConfig() (*ssh.ClientConfig, error) {
	private, err := os.ReadFile(filepath.Join(v.image, "id_ed25519"))
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(private)
	if err != nil {
		return nil, err
	}
	public, err := os.ReadFile(filepath.Join(v.image, "ssh_host_ed25519_key.pub"))
	if err != nil {
		return nil, err
	}
	host, _, _, _, err := ssh.ParseAuthorizedKey(public)
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.FixedHostKey(host)}, nil
}
