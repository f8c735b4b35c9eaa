package drivers

import (
	"slices"
	"sync"

	"github.com/sriovd/sriovd/host/inventory"
)

// table is built once. Do not change its rows at run time.
// After an edit, run `go test ./internal/drivers -update`, and teach test/sim the habit from the kernel's source.
var table = sync.OnceValue(func() []Row { return slices.Concat(linkRows(), intelRows(), mlx5Rows(), bnxtRows()) })

const (
	// IPoIB's own header takes 4 bytes of InfiniBand's largest MTU.
	minDatagramMTU, maxDatagramMTU = 72, 4092

	remove    = "remove that key"
	useLegacy = `remove that key, or set eswitch = "legacy"`
	use8021Q  = `remove that key, or use "802.1q"`
	noEswitch = "remove that key, or narrow the match to cards that have one"
	noRDMA    = "remove that key, or narrow the match to cards that have RDMA"
	lowerRate = "lower it"
	plugIn    = "check the cable and the switch's port, or remove the rate"
)

func linkRows() []Row {
	const ib = inventory.InfiniBand
	return []Row{
		{
			Link: inventory.Ethernet, Habit: Lacks, Keys: []Key{GUID},
			Fact: "on Ethernet a VF's GUID follows its MAC", Remedy: "set mac instead",
			Source: "handle_vf_guid in net/core/rtnetlink.c",
		},
		{
			Link: ib, Habit: Lacks, Keys: []Key{VLAN, VLANQoS, VLANProto, Trust, SpoofCheck, MinTxRate, MaxTxRate},
			Fact: "InfiniBand VFs have no VLAN, trust, spoof check or rate", Remedy: `remove that key, or add match.link_type = "ethernet"`,
			Source: "ipoib_netdev_ops_pf in ipoib_main.c",
		},
		{
			Link: ib, Habit: Refuses, Keys: []Key{PFMTU},
			When: func(r Request) bool {
				return !r.PF.IPoIBConnected && r.PF.MTU <= maxDatagramMTU && !isDatagramMTU(r.MTU)
			},
			Fact: "IPoIB advertises an MTU of 65520, and in datagram mode takes 72 to 4092", Remedy: "set one in that range",
			Source: "ipoib_change_mtu in ipoib_main.c",
		},
		{
			Link: ib, Habit: Refuses, Keys: []Key{MTU}, When: func(r Request) bool { return !isDatagramMTU(value(r.VF.MTU)) },
			Fact: "an InfiniBand VF starts in datagram mode, which takes an MTU of 72 to 4092", Remedy: "set one in that range under [[pf.vfs]]",
			Source: "ipoib_change_mtu in ipoib_main.c",
		},
		{
			Link: ib, Habit: LowersMTU, Keys: []Key{MTU},
			Fact: "IPoIB silently lowers an MTU to its partition's", Remedy: "set that one, or raise the partition's in the subnet manager",
			Source: "ipoib_change_mtu in ipoib_main.c",
		},
	}
}

func intelRows() []Row {
	igb, ixgbe, i40e, ice := []string{"igb"}, []string{"ixgbe"}, []string{"i40e"}, []string{"ice"}
	rates := []Key{MinTxRate, MaxTxRate}
	return []Row{
		{
			Drivers: igb, Mode: inventory.Switchdev, Habit: Refuses, Keys: []Key{Eswitch},
			Fact: "igb has no switchdev mode", Remedy: noEswitch, Source: "igb_probe in igb_main.c, which registers no devlink",
		},
		{
			Drivers: igb, Habit: Lacks, Keys: []Key{RDMA},
			Fact: "igb's VFs have no RDMA device", Remedy: noRDMA, Source: "igbvf_probe in igbvf/netdev.c",
		},
		{
			Drivers: igb, Habit: Lacks, Keys: []Key{LinkState},
			Fact: "igb cannot set a VF's link state", Remedy: remove, Source: "igb_netdev_ops in igb_main.c",
		},
		{
			Drivers: igb, Habit: Refuses, Keys: []Key{VLANProto}, When: is8021AD,
			Fact: "igb refuses 802.1ad", Remedy: use8021Q, Source: "igb_ndo_set_vf_vlan in igb_main.c",
		},
		{
			Drivers: igb, Habit: Lacks, Keys: []Key{MinTxRate},
			Fact: "igb has no minimum rate", Remedy: remove, Source: "igb_ndo_set_vf_bw in igb_main.c",
		},
		{
			Drivers: igb, Devices: []string{"1521", "1522", "1523", "1524"}, Habit: Lacks, Keys: []Key{MaxTxRate},
			Fact: "igb limits rates on the 82576, and not on the I350", Remedy: remove, Source: "igb_ndo_set_vf_bw in igb_main.c",
		},
		{
			Drivers: igb, Habit: Refuses, Keys: []Key{MaxTxRate}, When: func(r Request) bool { return maxAboveSpeed(r) || value(r.VF.MaxTxRate) > 1000 },
			Fact: "igb refuses a rate above the link's speed, which is 1000 at most", Remedy: lowerRate, Source: "igb_ndo_set_vf_bw in igb_main.c",
		},
		{
			Drivers: igb, Habit: NeedsCarrier, Keys: []Key{MaxTxRate},
			Fact: "igb sets a rate only while the PF has carrier", Remedy: plugIn, Source: "igb_ndo_set_vf_bw in igb_main.c",
		},
		{
			Drivers: igb, Habit: UpAfterVFs,
			Fact:   "igb counts its VFs before it has room for them, and crashes the kernel if a multicast group is joined in between",
			Source: "igb_enable_sriov and igb_restore_vf_multicasts in igb_main.c",
		},
		{
			Drivers: igb, Habit: PauseBeforeReset,
			Fact:   "whenever a copper link comes up, igb goes by the pause settings that it had at its last reset, even with autoneg off",
			Source: "igb_set_pauseparam in igb_ethtool.c, and igb_config_fc_after_link_up in e1000_mac.c",
		},

		{
			Drivers: ixgbe, Mode: inventory.Switchdev, Habit: Refuses, Keys: []Key{Eswitch},
			Fact: "ixgbe has no switchdev mode", Remedy: noEswitch, Source: "ixgbe_probe in ixgbe_main.c, which registers no devlink",
		},
		{
			Drivers: ixgbe, Habit: Lacks, Keys: []Key{RDMA},
			Fact: "ixgbe's VFs have no RDMA device", Remedy: noRDMA, Source: "ixgbevf_probe in ixgbevf_main.c",
		},
		{
			Drivers: ixgbe, Habit: Ignores, Keys: []Key{LinkState}, When: func(r Request) bool { return value(r.VF.LinkState) == inventory.LinkUp },
			Fact: "ixgbe cannot force a VF's link up", Remedy: `use "auto"`, Source: "ixgbe_ndo_set_vf_link_state in ixgbe_sriov.c",
		},
		{
			Drivers: ixgbe, Habit: Refuses, Keys: []Key{VLANProto}, When: is8021AD,
			Fact: "ixgbe refuses 802.1ad", Remedy: use8021Q, Source: "ixgbe_ndo_set_vf_vlan in ixgbe_sriov.c",
		},
		{
			Drivers: ixgbe, Habit: Lacks, Keys: []Key{MinTxRate},
			Fact: "ixgbe has no minimum rate", Remedy: remove, Source: "ixgbe_ndo_set_vf_bw in ixgbe_sriov.c",
		},
		{
			Drivers: ixgbe, Habit: Refuses, Keys: []Key{MaxTxRate},
			When: func(r Request) bool {
				rate := value(r.VF.MaxTxRate)
				return rate > 0 && (rate <= 10 || rate > 10000 || (r.PF.Speed > 0 && r.PF.Speed != 10000))
			},
			Fact: "ixgbe takes a rate of 11 to 10000, and only on a link of 10 Gbit/s", Remedy: "change it, or remove that key",
			Source: "ixgbe_ndo_set_vf_bw in ixgbe_sriov.c",
		},
		{
			Drivers: ixgbe, Habit: NeedsCarrier, Keys: []Key{MaxTxRate},
			Fact: "ixgbe sets a rate only while the PF has carrier", Remedy: plugIn, Source: "ixgbe_ndo_set_vf_bw in ixgbe_sriov.c",
		},

		{
			Drivers: i40e, Mode: inventory.Switchdev, Habit: Refuses, Keys: []Key{Eswitch},
			Fact: "i40e has no switchdev mode", Remedy: noEswitch, Source: "i40e_devlink_ops in i40e_devlink.c",
		},
		{
			Drivers: i40e, Habit: Lacks, Keys: []Key{RDMA},
			Fact: "the kernel's own i40e gives VFs no RDMA device", Remedy: noRDMA, Source: "i40iw_auxiliary_id_table in irdma/i40iw_if.c",
		},
		{
			Drivers: i40e, Habit: Refuses, Keys: []Key{VLANProto}, When: is8021AD,
			Fact: "i40e refuses 802.1ad", Remedy: use8021Q, Source: "i40e_ndo_set_vf_port_vlan in i40e_virtchnl_pf.c",
		},
		{
			Drivers: i40e, Habit: Lacks, Keys: []Key{MinTxRate},
			Fact: "i40e has no minimum rate", Remedy: remove, Source: "i40e_ndo_set_vf_bw in i40e_virtchnl_pf.c",
		},
		{
			Drivers: i40e, Habit: Refuses, Keys: []Key{MaxTxRate}, When: maxAboveSpeed,
			Fact: "i40e refuses a rate above the link's speed", Remedy: lowerRate, Source: "i40e_set_bw_limit in i40e_main.c",
		},

		{
			Drivers: ice, Habit: Lacks, Keys: []Key{RDMA},
			Fact: "the kernel's own ice gives VFs no RDMA device", Remedy: noRDMA, Source: "irdma_auxiliary_id_table in irdma/main.c",
		},
		{
			Drivers: ice, Habit: Refuses, Keys: []Key{MaxTxRate}, When: maxAboveSpeed,
			Fact: "ice refuses a rate above the link's speed", Remedy: lowerRate, Source: "ice_set_max_bw_limit in ice_lib.c",
		},
		{
			Drivers: ice, Habit: Refuses, Keys: []Key{MinTxRate},
			When: func(r Request) bool { return value(r.VF.MinTxRate) > 0 && aboveSpeed(r, r.MinTxRates) },
			Fact: "ice refuses minimum rates that add up to more than the link's speed", Remedy: lowerRate,
			Source: "ice_min_tx_rate_oversubscribed in ice_sriov.c",
		},
		{
			Drivers: ice, Habit: NeedsCarrier, Keys: rates,
			Fact: "ice sets a rate only while the PF has carrier", Remedy: plugIn, Source: "ice_set_vf_bw in ice_sriov.c",
		},
		{
			Drivers: ice, Habit: InvalidInReset,
			Fact: "while the PF resets, ice answers every call about a VF with EINVAL", Source: "ice_check_vf_ready_for_cfg in ice_vf_lib.c",
		},
		{
			Drivers: ice, Habit: ModeBeforeVFs,
			Fact: "ice changes its eswitch mode only while it has no VFs", Source: "ice_eswitch_mode_set in ice_eswitch.c",
		},
		{
			Drivers: ice, Mode: inventory.Switchdev, Habit: Lacks, Keys: []Key{Trust},
			Fact: "in switchdev mode ice refuses trust", Remedy: useLegacy, Source: "ice_set_vf_trust in ice_sriov.c",
		},
		{
			Drivers: ice, Mode: inventory.Switchdev, Habit: Ignores, Keys: []Key{LinkState},
			Fact: "in switchdev mode ice has a VF's link follow its representor", Remedy: useLegacy, Source: "ice_repr_vf_open in ice_repr.c",
		},
		{
			Drivers: ice, Mode: inventory.Switchdev, Habit: NeedsNoBridge,
			Fact: "in switchdev mode ice makes no VFs while the PF is a bridge's port", Remedy: "take it out of the bridge until it has its VFs",
			Source: "ice_eswitch_enable_switchdev in ice_eswitch.c",
		},
	}
}

func mlx5Rows() []Row {
	mlx5 := []string{"mlx5_core"}
	return []Row{
		{
			Drivers: mlx5, Link: inventory.Ethernet, Habit: Refuses, Keys: []Key{VLANProto}, When: is8021AD,
			Fact: "mlx5 refuses 802.1ad", Remedy: use8021Q, Source: "mlx5e_set_vf_vlan in en_main.c",
		},
		{
			Drivers: mlx5, Link: inventory.Ethernet, Habit: NeedsMAC, Keys: []Key{SpoofCheck},
			Fact: "mlx5's spoof check drops every frame of a VF that has no admin MAC", Remedy: "set mac, or turn spoof_check off",
			Source: "esw_acl_ingress_lgcy_setup in esw/acl/ingress_lgcy.c",
		},
		{
			Drivers: mlx5, Link: inventory.Ethernet, Habit: ModeAfterVFs,
			Fact: "mlx5 sets up switchdev mode for the VFs that it has", Source: "esw_offloads_start in eswitch_offloads.c",
		},
		{
			Drivers: mlx5, Link: inventory.Ethernet, Habit: BusyWithFlows, Keys: []Key{Eswitch},
			Fact: "mlx5 keeps its eswitch mode while tc flows are offloaded", Remedy: "remove them first, as by stopping Open vSwitch",
			Source: "mlx5_esw_try_lock in eswitch.c",
		},
		{
			Drivers: mlx5, Link: inventory.Ethernet, Mode: inventory.Switchdev, Habit: Lacks, Keys: []Key{VLAN, VLANQoS, SpoofCheck, Trust, LinkState},
			Fact: "in switchdev mode mlx5 refuses a VF's VLAN, spoof check, trust and link state", Remedy: useLegacy,
			Source: "mlx5_eswitch_set_vport_vlan and the next two in esw/legacy.c, and mlx5_eswitch_set_vport_state in eswitch.c",
		},
		{
			Drivers: mlx5, Link: inventory.Ethernet, Habit: HidesRDMA,
			Fact: "the second mlx5 PF of a VF LAG has no RDMA device, though its VFs do", Source: "mlx5_ib_vport_rep_load in ib_rep.c",
		},
		{
			Drivers: mlx5, Link: inventory.InfiniBand, Mode: inventory.Switchdev, Habit: Refuses, Keys: []Key{Eswitch},
			Fact: "mlx5 has no switchdev mode on InfiniBand", Remedy: noEswitch, Source: "mlx5_eswitch_check in eswitch.c",
		},
		{
			Drivers: mlx5, Link: inventory.InfiniBand, Habit: NeedsGUID, Keys: []Key{GUID},
			Fact: "mlx5 gives a new InfiniBand VF no GUID, without which it cannot join the fabric", Remedy: "set guid",
			Source: "sriov_restore_guids in mlx5/core/sriov.c",
		},
	}
}

func bnxtRows() []Row {
	bnxt := []string{"bnxt_en"}
	return []Row{
		{
			Drivers: bnxt, Habit: Ignores, Keys: []Key{VLANProto}, When: is8021AD,
			Fact: "bnxt_en reports 802.1q for an 802.1ad tag, and ignores a change of protocol alone", Remedy: use8021Q,
			Source: "bnxt_set_vf_vlan and bnxt_get_vf_config in bnxt_sriov.c",
		},
		{
			Drivers: bnxt, Habit: Refuses, Keys: []Key{VLANQoS},
			When: func(r Request) bool { return r.VF.VLAN != nil && *r.VF.VLAN == 0 && value(r.VF.VLANQoS) > 0 },
			Fact: "bnxt_en refuses a priority without a VLAN", Remedy: remove, Source: "bnxt_set_vf_vlan in bnxt_sriov.c",
		},
		{
			Drivers: bnxt, Habit: Refuses, Keys: []Key{MaxTxRate}, When: maxAboveSpeed,
			Fact: "bnxt_en refuses a rate above the link's speed", Remedy: lowerRate, Source: "bnxt_set_vf_bw in bnxt_sriov.c",
		},
		{
			Drivers: bnxt, Habit: Refuses, Keys: []Key{MinTxRate}, When: func(r Request) bool { return aboveSpeed(r, value(r.VF.MinTxRate)) },
			Fact: "bnxt_en refuses a minimum rate above the link's speed", Remedy: lowerRate, Source: "bnxt_set_vf_bw in bnxt_sriov.c",
		},
		{
			Drivers: bnxt, Habit: UpBeforeVFs,
			Fact: "bnxt_en makes and removes VFs only while the PF is up", Source: "bnxt_sriov_configure in bnxt_sriov.c",
		},
		{
			Drivers: bnxt, Habit: ModeAfterVFs,
			Fact: "bnxt_en on an older kernel needs its VFs before switchdev mode", Source: "bnxt_dl_eswitch_mode_set in bnxt_vfr.c, Linux 6.1",
		},
		{
			Drivers: bnxt, Mode: inventory.Switchdev, Habit: Refuses, Keys: []Key{Eswitch}, When: func(r Request) bool { return r.NumVFs == 0 },
			Fact: "bnxt_en on an older kernel refuses switchdev mode with no VFs", Remedy: "set num_vfs to 1 or more",
			Source: "bnxt_dl_eswitch_mode_set in bnxt_vfr.c, Linux 6.1",
		},
	}
}

func value[T any](setting *T) (v T) {
	if setting != nil {
		v = *setting
	}
	return v
}

func isDatagramMTU(mtu int) bool { return mtu >= minDatagramMTU && mtu <= maxDatagramMTU }

func is8021AD(r Request) bool { return value(r.VF.VLANProto) == inventory.Dot1AD }

func aboveSpeed(r Request, rate int) bool { return r.PF.Speed > 0 && rate > r.PF.Speed }

func maxAboveSpeed(r Request) bool { return aboveSpeed(r, value(r.VF.MaxTxRate)) }
