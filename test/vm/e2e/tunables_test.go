//go:build vm

package e2e

import (
	"testing"

	"github.com/sriovd/sriovd/daemon/status"
	"github.com/sriovd/sriovd/test/vm"
)

const thirdCard = "[[pf]]\nname = \"third\"\nmatch.names = [\"enp3s0\"]\nnum_vfs = 1\n"

func TestTunables(t *testing.T) {
	n := sharedNode(t)
	const tunables = thirdCard + `
ethtool.rings = { rx = 512, tx = 1024 }
ethtool.channels = { combined = 1 }
ethtool.features = { "rx-gro" = false }
ethtool.coalesce = { "rx-usecs" = 100 }
ethtool.pause = { autoneg = false, rx = false, tx = false }
ethtool.private_flags = { "legacy-rx" = true }
  [[pf.vfs]]
  ethtool.rings = { rx = 512 }
[[kernel]]
name = "pages"
hugepages = [{ size = "2M", count = 8, numa_node = 0 }]`
	const pages = "/sys/devices/system/node/node0/hugepages/hugepages-2048kB/nr_hugepages"
	show := `current() { sed -n '/Current/,$p' | grep -E "^($1):"; }
		{ ethtool -g enp3s0 | current 'RX|TX'; ethtool -l enp3s0 | current Combined; ethtool -k enp3s0 | grep generic-receive-offload
		ethtool -c enp3s0 | grep ^rx-usecs:; ethtool -a enp3s0 | grep -E '^(Autonegotiate|RX|TX):'; ethtool --show-priv-flags enp3s0 | grep legacy-rx
		ethtool -g ` + firstLinkOf(3) + ` | current RX; cat ` + pages + `; } | xargs`
	const want = "RX: 512 TX: 1024 Combined: 1 generic-receive-offload: off rx-usecs: 100 Autonegotiate: off RX: off TX: off legacy-rx: on RX: 512 8"
	plain := n.resting.withoutHugePages().with(thirdCard)
	n.resting = n.resting.withoutHugePages()
	n.write(plain)
	n.settle()
	before := n.sh(show)

	n.put("/root/next.toml", n.resting.with(thirdCard+"ethtool.rings.rx = 100000").String())
	n.expect("! sriovd plan --config /root/next.toml 2>&1", "allows 4096 at most")
	n.write(n.resting.with(tunables))
	n.settle()
	n.expect(show, "^"+want+"$")

	// Drift, and a VF that comes back from a pod with other values.
	n.sh(`ethtool -G enp3s0 rx 256; ethtool -K enp3s0 gro on; echo 2 >` + pages + `
		link=` + firstLinkOf(3) + `; ip netns add pod; ip link set $link netns pod
		ip netns exec pod ethtool -G $link rx 256; ip -n pod link set $link netns 1; ip netns delete pod`)
	n.until(`[ "$(` + show + `)" = "` + want + `" ]`)

	n.put("/etc/systemd/system/kubelet.service.d/tunables.conf", "[Service]\nExecStartPre=/bin/bash /root/show\n")
	n.undo("rm /etc/systemd/system/kubelet.service.d/tunables.conf; systemctl daemon-reload")
	n.put("/root/show", show+" >/run/before-kubelet-tunables")
	must(t, n.vm.Reboot(n.ctx))
	n.awaitKubelet()
	n.settle()
	n.expect("cat /run/before-kubelet-tunables", "^"+want+"$")
	// igb works out its pause settings again when the link comes up, which may be after kubelet's start.
	n.until("ethtool enp3s0 | grep 'Link detected: yes'")
	n.expect(show, "^"+want+"$")
	n.expect("journalctl -q -b -u sriovd -g 'repairing.*pause' || true", "^$")

	n.write(plain)
	n.settle()
	n.expect(show, "^"+before+"$")
}

func TestOVS(t *testing.T) {
	n := sharedNode(t)
	const bridge = thirdCard + `ovs = { bridge = "br-{pci}", hw_offload = true, external_ids.owner = "a \"b\"", uplink.mtu_request = 1500 }`
	n.write(n.resting.with(bridge))
	n.await(status.Idle, status.Problem, "the database of Open vSwitch does not answer")
	n.undo("ovs-vsctl --if-exists del-br theirs; systemctl stop openvswitch-switch ovs-vswitchd ovsdb-server")
	n.sh("systemctl start openvswitch-switch; ovs-vsctl add-br theirs -- add-port theirs enp4s0; systemctl reload sriovd")
	n.await(status.Idle, status.Configured)
	const show = "{ ovs-vsctl list-ports br-0000_03_00.0; ovs-vsctl br-get-external-id br-0000_03_00.0 owner; ovs-vsctl get Open_vSwitch . other_config; } | tr '\\n' ' '"
	const want = `^enp3s0 a "b" \{hw-offload="true"\}`
	n.expect(show, want)
	n.until("ip -o link show enp3s0 | grep 'master ovs-system'")

	n.sh("ovs-vsctl del-br br-0000_03_00.0")
	n.until("ovs-vsctl br-exists br-0000_03_00.0")
	n.expect(show, want)

	// A bridge that it finds is taken over, and stays when the block goes.
	const fourth = "[[pf]]\nname = \"fourth\"\nmatch.names = [\"enp4s0\"]\n"
	n.write(n.resting.with(bridge).with(fourth + `ovs.bridge = "other"`))
	n.await(status.Idle, status.Problem, "someone else has put it in the bridge theirs")
	n.write(n.resting.with(bridge).with(fourth + `ovs = { bridge = "theirs", other_config.mac-aging-time = "60" }`))
	n.settle()
	n.expect("ovs-vsctl get Bridge theirs other_config", `mac-aging-time="60"`)

	// Its service is not enabled, so in this boot the database starts late.
	must(t, n.vm.Reboot(n.ctx))
	n.await(status.Waiting, status.PFMissing, "kubelet waits", "Open vSwitch")
	n.sh("systemctl start openvswitch-switch")
	n.awaitKubelet()
	n.settle()

	n.write(n.resting)
	n.settle()
	n.expect("{ ovs-vsctl list-br; ovs-vsctl list-ports theirs; ovs-vsctl get Bridge theirs other_config -- get Open_vSwitch . other_config; } | xargs", `^theirs enp4s0 \{\} \{\}$`)
}

func TestBeforeNetwork(t *testing.T) {
	n := sharedNode(t)
	const inTheBoot = "systemctl show --value -p ActiveState sriovd-early"
	n.write(n.resting.with("[boot]\nbefore_network = true"))
	n.settle()
	// As cloud-init has it, the network starts before sysinit.target, and so before the daemon can.
	n.put("/etc/systemd/system/early-network.service", `[Unit]
DefaultDependencies=no
After=network-pre.target
Before=sysinit.target
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'list-vfs >/run/vfs-at-network'
[Install]
WantedBy=sysinit.target`)
	n.sh("systemctl enable early-network")
	n.undo("systemctl disable early-network; rm /etc/systemd/system/early-network.service")
	must(t, n.vm.Reboot(n.ctx))
	n.awaitKubelet()
	n.settle()
	n.expect("cat /run/vfs-at-network", n.resting.listing())
	n.expect(inTheBoot, "^active$")
	n.expect("journalctl -q -b -g 'ordering cycle' || true", "^$")
	n.expectVFsBeforeKubelet(n.resting)

	// On a live node the unit does nothing, and without the key it is in no boot.
	same := n.unchanged(vfIdentities)
	n.sh("systemctl stop sriovd; ip link set enp1s0 down; systemctl restart sriovd-early")
	n.expect("ip -br link show enp1s0; ip link set enp1s0 up; systemctl start sriovd", "DOWN")
	n.write(n.resting)
	n.settle()
	same()
	n.until("[ ! -e /etc/systemd/system/sriovd.service.d/before-network.conf ]")
	must(t, n.vm.Reboot(n.ctx))
	n.awaitKubelet()
	n.settle()
	n.expect(inTheBoot+"; cat /run/vfs-at-network", "^inactive$")
}

func TestEswitchDevlinkAndFECOnNetdevsim(t *testing.T) {
	n := sharedNode(t)
	module, err := vm.Netdevsim(t.Context(), n.sh("uname -r"))
	must(t, err)
	n.upload(module, "/root/netdevsim.ko")
	n.uploadTests("../guest", "/root/guest")
	n.sh("modprobe psample; insmod /root/netdevsim.ko; echo 1 1 >/sys/bus/netdevsim/new_device")
	n.undo("echo 1 >/sys/bus/netdevsim/del_device; rmmod netdevsim")
	t.Log(n.expect("/root/guest -test.v", "(?m)^PASS$"))
}
