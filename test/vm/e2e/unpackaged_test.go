//go:build vm

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/sriovd/sriovd/test/vm"
)

// ignition is where Debian keeps the program, which is meant for an initramfs.
const ignition = "/usr/lib/dracut/modules.d/30ignition/ignition"

// This test comes last, since it takes the place of the shared machine.
func TestIgnitionProvisionsANode(t *testing.T) {
	for program, pkg := range map[string]string{ignition: "ignition", "setfiles": "policycoreutils"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("%v; install the package %s", err, pkg)
		}
	}
	binary := built(t, version, "bin", "sriovd_*")
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(binary))))
	defer server.Close()

	dir, wanted := t.TempDir(), config{vfs: [2]int{2, 3}}
	root := filepath.Join(dir, "root")
	// Ignition insists on giving its files SELinux labels, so the root gets a policy that has none.
	must(t, os.CopyFS(root, fstest.MapFS{
		"etc/selinux/config":                            {Data: []byte("SELINUXTYPE=none\n")},
		"etc/selinux/none/contexts/files/file_contexts": {Data: []byte("/.* <<none>>\n")},
	}))
	must(t, os.WriteFile(dir+"/config.toml", []byte(wanted.String()), 0o644))
	document := local(t, exec.Command(binary, "render", "ignition", "--config", dir+"/config.toml",
		"--binary-url", server.URL+"/"+filepath.Base(binary), "--binary-hash", fmt.Sprintf("%x", sha256.Sum256(read(t, binary)))))
	must(t, os.WriteFile(dir+"/sriovd.ign", document, 0o644))
	for _, stage := range []string{"fetch", "files"} {
		cmd := exec.Command(ignition, "-platform", "file", "-stage", stage, "-root", root, "-log-to-stdout",
			"-config-cache", dir+"/cache.json", "-state-file", dir+"/state", "-neednet", dir+"/neednet")
		cmd.Env = append(os.Environ(), "IGNITION_CONFIG_FILE="+dir+"/sriovd.ign", "IGNITION_SYSTEM_CONFIG_DIR="+dir)
		local(t, cmd)
	}
	must(t, os.RemoveAll(root+"/etc/selinux"))

	// Ignition enables units through a preset, which systemd applies at an image's first boot. This image is past that.
	const preset = "systemctl preset $(awk '$1 == \"enable\" { print $2 }' /etc/systemd/system-preset/20-ignition.preset)"
	n := freshNode(t, vm.Options{Join: true, Seed: vm.Seed{Dir: root, Script: preset}})
	n.expectVFsBeforeKubelet(wanted)
	n.expect("readlink /proc/$(systemctl show --value -p MainPID sriovd)/exe", "^/usr/local/bin/sriovd$")
	n.awaitKubelet()
	n.awaitAllocatable(dpdkResource)
	n.settle()
}
