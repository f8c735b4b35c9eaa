#!/bin/bash
# usage: floor.sh PF...
#
# The least that the kernel must do to give each PF seven VFs: the first four on their own driver
# with a set MAC, the other three on vfio-pci. `sriovd apply` is timed against it.
# The PFs must be up and without VFs, and both drivers loaded.
set -eu -o pipefail

card=0 workers=
for pf; do
	(
		cd -P "/sys/class/net/$pf/device"
		# With autoprobe off, no VF meets a driver before its MAC and its override are there.
		echo 0 >sriov_drivers_autoprobe
		echo 7 >sriov_numvfs
		for index in {0..3}; do
			echo "link set $pf vf $index mac 02:00:00:00:0$card:0$index"
		done | ip -batch -
		for vf in virtfn{4..6}; do echo vfio-pci >"$vf/driver_override"; done
		echo 1 >sriov_drivers_autoprobe
		for vf in "$PWD"/virtfn{0..6}; do
			cd -P "$vf"
			echo "${PWD##*/}" >/sys/bus/pci/drivers_probe
		done
	) &
	card=$((card + 1)) workers+=" $!"
done
for worker in $workers; do wait "$worker"; done
