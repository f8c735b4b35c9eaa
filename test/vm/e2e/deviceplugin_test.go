//go:build vm

package e2e

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// deviceOf asks kubelet which VF a pod was given, as Multus does.
func (n *node) deviceOf(pod string) (address string) {
	n.Helper()
	conn, err := grpc.NewClient("passthrough:kubelet", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return n.vm.Dial(ctx, "/var/lib/kubelet/pod-resources/kubelet.sock")
		}))
	must(n.TB, err)
	defer conn.Close()
	n.eventually(func() error {
		list, err := podresources.NewPodResourcesListerClient(conn).List(n.ctx, &podresources.ListPodResourcesRequest{})
		if err != nil {
			return err
		}
		for _, held := range list.GetPodResources() {
			if held.GetName() == pod && len(held.GetContainers()[0].GetDevices()) == 1 {
				address = strings.Join(held.GetContainers()[0].GetDevices()[0].GetDeviceIds(), ",")
				return nil
			}
		}
		return fmt.Errorf("kubelet knows no device of pod %s: %v", pod, list)
	})
	return address
}

// attach runs the host-device CNI plugin for a pod's sandbox, and returns a script that prints the new link.
func (n *node) attach(pod, address string) (show string) {
	n.Helper()
	namespace := "/proc/" + n.sh(pidOf(pod)) + "/ns/net"
	n.sh(fmt.Sprintf(`CNI_COMMAND=ADD CNI_CONTAINERID=%s CNI_NETNS=%s CNI_IFNAME=net1 CNI_PATH=/opt/cni/bin /opt/cni/bin/host-device <<<\
'{"cniVersion": "1.0.0", "name": "vf", "type": "host-device", "runtimeConfig": {"deviceID": "%s"}}'`, pod, namespace, address))
	return "nsenter --net=" + namespace + " ethtool -i net1"
}

func TestDevicePluginHandsOutVFsThatOutlastRestarts(t *testing.T) {
	n := sharedNode(t)
	dpdk, kernel := newPod("dpdk", dpdkResource), newPod("kernel", netResource)
	// The pod runs only if it may open its devices.
	dpdk.Spec.Containers[0].Command = []string{"sh", "-ec", "exec 3<>/dev/vfio/vfio 4<>$(ls /dev/vfio/[0-9]*); exec sleep 1d"}
	kernel.Spec.HostNetwork = false
	n.run(dpdk, kernel)

	vfio, pid := n.deviceOf("dpdk"), n.sh(pidOf("dpdk"))
	group := n.sh("basename $(readlink /sys/bus/pci/devices/" + vfio + "/iommu_group)")
	n.expect(`tr '\0' '\n' </proc/`+pid+"/environ", "(?m)^PCIDEVICE_EXAMPLE_COM_DPDK="+vfio+"$")
	n.expect(`tr '\0' '\n' </proc/`+pid+"/environ", "(?m)^PCIDEVICE_EXAMPLE_COM_DPDK_INFO=.*/dev/vfio/"+group)
	n.expect("ls /proc/"+pid+"/root/dev/vfio; readlink /proc/"+pid+"/fd/4", fmt.Sprintf("^%s\nvfio\n/dev/vfio/%[1]s$", group))

	netdev := n.deviceOf("kernel")
	showLink := n.attach("kernel", netdev)
	n.expect(showLink, "(?s)driver: igbvf.*bus-info: "+netdev)
	n.expect("cat /var/run/k8s.cni.cncf.io/devinfo/dp/example.com-net-"+netdev+"-device.json", netdev)

	history := n.record()
	checks := []func(){n.undisturbed("dpdk"), n.undisturbed("kernel"), n.unchanged(showLink), n.unchanged(vfIdentities)}
	for _, unit := range []string{"sriovd", "kubelet"} {
		n.sh("systemctl restart " + unit)
		n.settle()
		if unit == "kubelet" {
			// A new pod shows that kubelet is back, has admitted the old pods, and hears from the plugin.
			n.until("[[ $(journalctl -q -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID kubelet)) = *'Got registration request'*dpdk* ]]")
			n.run(newPod("late", dpdkResource))
		}
		for _, check := range checks {
			check()
		}
		if got, want := []string{n.deviceOf("dpdk"), n.deviceOf("kernel")}, []string{vfio, netdev}; !slices.Equal(got, want) {
			t.Fatalf("after a restart of %s the pods have %q, want %q", unit, got, want)
		}
	}
	if n.deviceOf("late") == vfio {
		t.Fatalf("two pods were given %s", vfio)
	}
	history.expect()
}

func TestDevicePluginDrainEvictsOnlyTheHolder(t *testing.T) {
	n := sharedNode(t)
	n.run(newPod("one", netResource), newPod("two", netResource), newPod("plain", ""))
	holder, other := "one", "two"
	if !strings.HasPrefix(n.deviceOf(holder), "0000:01:") {
		holder, other = other, holder
	}
	history := n.record()
	checks := []func(){n.undisturbed(other), n.undisturbed("plain"), n.unchanged("stat -L -c %i /sys/class/net/enp2s0/device/virtfn?/")}

	next := n.resting.otherCount(1)
	n.write(next)
	n.settle()
	n.resting = next

	history.expect("take slot", "cordon", "evict "+holder, "uncordon", "release slot")
	n.expect("list-vfs", next.listing())
	for _, check := range checks {
		check()
	}
}
