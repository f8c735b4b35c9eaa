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

// Binary says where Ignition gets sriovd and where it puts it.
type Binary struct {
	URL string
	// Hash is a SHA-256 or SHA-512 in hex, alone or after "sha256-" or "sha512-".
	Hash string
	// OS is "fcos" or "flatcar".
	OS string
}

func (b Binary) file() (file, error) {
	if err := checkURL(b.URL); err != nil {
		return file{}, err
	}
	hash, err := ignitionHash(b.Hash)
	if err != nil {
		return file{}, err
	}
	target, err := binaryPath(b.OS)
	if err != nil {
		return file{}, err
	}
	return file{Path: target, Mode: 0o755, Overwrite: true, Contents: contents{b.URL, verification{hash}}}, nil
}

func checkURL(text string) error {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.ContainsFunc(text, unicode.IsSpace) ||
		!slices.Contains([]string{"https", "http", "tftp", "s3", "gs"}, u.Scheme) {
		return fmt.Errorf("a booting node cannot fetch the binary from %q; give an https, http, tftp, s3 or gs URL", text)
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

// binaryPath differs by system, since no one place suits both. Flatcar's /usr/local is read-only. Fedora CoreOS keeps
// /opt in /var/opt, which all but recent SELinux policies label var_t, and systemd may not run that.
func binaryPath(os string) (string, error) {
	switch os {
	case "fcos":
		return "/usr/local/bin/sriovd", nil
	case "flatcar":
		return "/opt/bin/sriovd", nil
	}
	return "", fmt.Errorf("%q is no system that sriovd knows; give fcos, for Fedora CoreOS, or flatcar", os)
}
