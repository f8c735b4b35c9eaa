package render

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
)

// DefaultBinaryPath is writable on both Fedora CoreOS and Flatcar, and SELinux labels it bin_t, so that systemd may run it.
const DefaultBinaryPath = "/opt/bin/sriovd"

// Binary says where Ignition gets sriovd and where it puts it.
type Binary struct {
	URL string
	// Hash is a SHA-256 or SHA-512 in hex, alone or after "sha256-" or "sha512-".
	Hash string
	Path string
}

func (b Binary) file() (file, error) {
	if err := checkURL(b.URL); err != nil {
		return file{}, err
	}
	hash, err := ignitionHash(b.Hash)
	if err != nil {
		return file{}, err
	}
	if err := checkPath(b.Path); err != nil {
		return file{}, err
	}
	return file{Path: b.Path, Mode: 0o755, Overwrite: true, Contents: contents{b.URL, verification{hash}}}, nil
}

func checkURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.ContainsFunc(text, unicode.IsSpace) ||
		!slices.Contains([]string{"https", "http", "tftp", "s3", "gs"}, u.Scheme) {
		return fmt.Errorf("Ignition cannot fetch the binary from %q; give an https, http, tftp, s3 or gs URL", text) //nolint:staticcheck // a name
	}
	// Its hash would match, and the node would boot with a sriovd that cannot run.
	if slices.Contains([]string{".gz", ".tgz", ".tar", ".deb", ".rpm"}, path.Ext(u.Path)) {
		return fmt.Errorf("%q is an archive, which Ignition does not unpack; give the URL of the plain binary, sriovd_VERSION_linux_ARCH", text)
	}
	return nil
}

func ignitionHash(text string) (string, error) {
	digits := strings.ToLower(strings.TrimSpace(text))
	for name, size := range map[string]int{"sha256": sha256.Size, "sha512": sha512.Size} {
		bare := strings.TrimPrefix(strings.TrimPrefix(digits, name+"-"), name+":")
		if sum, err := hex.DecodeString(bare); err == nil && len(sum) == size {
			return name + "-" + bare, nil
		}
	}
	return "", fmt.Errorf("the binary's hash %q is no SHA-256 or SHA-512; give the 64 or 128 hex digits from SHA256SUMS or SHA512SUMS", text)
}

func checkPath(p string) error {
	under := func(dir string) bool { return strings.HasPrefix(p+"/", dir+"/") }
	switch {
	case p != path.Clean(p) || path.Base(p) != "sriovd":
		return fmt.Errorf("the binary's path %q is not a plain path to a file named sriovd; write it like %s", p, DefaultBinaryPath)
	case under("/bin") || under("/sbin") || (under("/usr") && !under("/usr/local")):
		return fmt.Errorf("the binary's path %q is read-only on Fedora CoreOS and Flatcar; use %s", p, DefaultBinaryPath)
	case slices.ContainsFunc([]string{"/etc/sriovd", "/run", "/tmp"}, under):
		return fmt.Errorf("the binary's path %q is in a folder that keeps no programs; use %s", p, DefaultBinaryPath)
	}
	return nil
}
