//go:build vm

package vm_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/sriovd/sriovd/test/cluster"
	"github.com/sriovd/sriovd/test/vm"
)

const (
	seededUnit = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"
	pod        = `---
{apiVersion: v1, kind: Pod, metadata: {name: sleeper},
  spec: {nodeName: ` + vm.NodeName + `, containers: [{name: main, image: "` + vm.PodImage + `"}]}}`
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRigIsAWholeNode(t *testing.T) {
	ctx := t.Context()
	c, err := cluster.Start(ctx, cluster.Options{})
	must(t, err)
	defer c.Stop()
	_, err = vm.Image(ctx)
	must(t, err)

	tree := t.TempDir()
	must(t, os.Mkdir(filepath.Join(tree, "etc"), 0o700))
	must(t, os.Symlink("hostname", filepath.Join(tree, "etc/seeded")))
	start := time.Now()
	v, err := vm.Boot(ctx, vm.Options{Cluster: c, Seed: vm.Seed{
		Dir:    tree,
		Files:  []vm.File{{Path: "/lib/systemd/system/seeded.service", Data: []byte(seededUnit), Mode: 0o644}},
		Script: "systemctl enable seeded; echo once >>/root/seeds",
	}})
	must(t, err)
	defer v.Close()

	lap := func(step string) {
		t.Helper()
		cpu, err := v.CPUTime()
		must(t, err)
		t.Logf("%s: %.1fs (QEMU's CPU since power-on: %.1fs)", step, time.Since(start).Seconds(), cpu.Seconds())
		start = time.Now()
	}
	expect := func(script, want string) {
		t.Helper()
		got, err := v.Run(ctx, script)
		must(t, err)
		if strings.TrimSpace(got) != want {
			t.Fatalf("%s\nprinted %q, want %q", script, got, want)
		}
	}
	lap("power-on to SSH")

	must(t, v.JoinCluster(ctx))
	must(t, v.WaitNodeReady(ctx))
	lap("joining to Node Ready")
	must(t, v.WaitStarted(ctx))
	expect("systemctl is-active seeded; systemctl --failed --no-legend", "active")
	expect("cat /etc/seeded; stat -c %a /etc", vm.NodeName+"\n755")
	if _, err := v.Run(ctx, "ls /missing | cat; true"); err == nil || !strings.Contains(err.Error(), "No such file") {
		t.Fatalf("a failing script gave %v", err)
	}
	lap("checks")

	must(t, c.Apply(ctx, []byte(pod)))
	pods := kubernetes.NewForConfigOrDie(c.Admin()).CoreV1().Pods(metav1.NamespaceDefault)
	var status corev1.PodStatus
	err = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, 5*time.Minute, true, func(ctx context.Context) (bool, error) {
		got, err := pods.Get(ctx, "sleeper", metav1.GetOptions{})
		if err == nil {
			status = got.Status
		}
		return status.Phase == corev1.PodRunning, err
	})
	if err != nil {
		t.Fatalf("the pod does not run: %v: %+v", err, status)
	}
	lap("starting a pod")

	expect("cat /sys/class/net/enp{1,2,3,4}s0/device/sriov_totalvfs", "7\n7\n7\n7")
	expect(`cd -P /sys/class/net/enp1s0/device
		ip link set enp1s0 up
		echo 2 >sriov_numvfs
		modprobe -a igbvf vfio-pci
		cd -P virtfn1
		echo vfio-pci >driver_override
		[ ! -e driver ] || echo ${PWD##*/} >driver/unbind
		echo ${PWD##*/} >/sys/bus/pci/drivers_probe
		test -c /dev/vfio/$(basename $(readlink iommu_group))
		basename -a $(readlink physfn/virtfn{0,1}/driver)`, "igbvf\nvfio-pci")
	lap("two VFs, one on vfio-pci")
	expect("ip link add b0 type bond; ip link add link b0 name v0 type vlan id 5; ip link add br0 type bridge; ls /sys/class/net/b0/upper_v0/ifindex",
		"/sys/class/net/b0/upper_v0/ifindex")

	must(t, v.Put(ctx, "/etc/default/grub.d/rig.cfg", []byte(`GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX iommu=pt"`), 0o644))
	lap("links and a file")
	expect("update-grub", "")
	lap("update-grub")
	must(t, v.Reboot(ctx))
	lap("reboot to SSH")
	must(t, v.WaitNodeReady(ctx))
	lap("SSH to Node Ready")
	expect("grep -o iommu=pt /proc/cmdline; cat /root/seeds /proc/sys/kernel/random/boot_id", "iommu=pt\nonce\n"+v.BootID())

	// A reset closes no connection, so only the console can end this command.
	must(t, v.Put(ctx, "/root/it's kept", []byte("kept"), 0o600))
	if _, err := v.Run(ctx, "echo b >/proc/sysrq-trigger"); !errors.Is(err, vm.ErrDisconnected) {
		t.Fatalf("a command that resets the guest gave %v", err)
	}
	lap("reset to initramfs")
	v.PowerCut()
	must(t, v.PowerOn(ctx))
	lap("power cut to SSH")
	expect(`cat "/root/it's kept"`, "kept")
	if boots := v.BootIDs(); len(boots) != 4 {
		t.Fatalf("saw the boots %q, want four", boots)
	}
}
