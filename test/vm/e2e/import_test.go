//go:build vm

package e2e

import "testing"

const policies = `apiVersion: sriovnetwork.openshift.io/v1
kind: SriovNetworkNodePolicy
metadata: {name: access}
spec: {resourceName: access, nodeSelector: {kubernetes.io/os: linux}, numVfs: 3, nicSelector: {pfNames: ["enp4s0#0-1"]}}
---
apiVersion: sriovnetwork.openshift.io/v1
kind: SriovNetworkNodePolicy
metadata: {name: fast}
spec: {resourceName: fast, nodeSelector: {kubernetes.io/os: linux}, numVfs: 3, deviceType: vfio-pci, nicSelector: {pfNames: ["enp4s0#2-2"]}}
`

func TestImportedPolicyAdoptsVFsThatAPodHolds(t *testing.T) {
	n := sharedNode(t)
	t.Cleanup(func() {
		n.explainFailure()
		n.deletePods()
		n.sh("rm -f /etc/sriovd/config.d/imported.toml")
		n.settle()
		n.sh("echo 0 >/sys/class/net/enp4s0/device/sriov_numvfs")
	})
	n.sh(`ip link set enp4s0 up
		echo 3 >/sys/class/net/enp4s0/device/sriov_numvfs
		cd -P /sys/class/net/enp4s0/device/virtfn2
		echo vfio-pci >driver_override
		echo ${PWD##*/} >driver/unbind
		echo ${PWD##*/} >/sys/bus/pci/drivers_probe
		udevadm settle`)
	pod := newPod("tenant", "")
	pod.Spec.HostNetwork = false
	n.run(pod)
	showLink := n.attach("tenant", n.sh("echo "+addressOf(4, 0)))
	history := n.record()
	checks := []func(){n.undisturbed("tenant"), n.unchanged(showLink), n.unchanged(vfIdentities), history.expectNoDrain}

	n.put("/root/policies.yaml", policies)
	n.sh("sriovd import --resource-prefix openshift.io /root/policies.yaml >/root/imported.toml; mv /root/imported.toml /etc/sriovd/config.d")
	n.settle()

	n.awaitAllocatable("openshift.io/access")
	n.awaitAllocatable("openshift.io/fast")
	for _, check := range checks {
		check()
	}
}
