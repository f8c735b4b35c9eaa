package host

import (
	"github.com/jaypipes/ghw"
	"github.com/jaypipes/pcidb"

	"github.com/sriovd/sriovd/host/inventory"
)

// Describe adds each PF's Model, if this machine has a PCI database that knows it.
// That takes a while, so it is for commands that people read, not for boot.
func Describe(inv *inventory.Inventory) {
	if len(inv.PFs) == 0 {
		return
	}
	// Left to open the database itself, ghw would download it if the environment says so.
	db, err := pcidb.New(&pcidb.WithOption{EnableNetworkFetch: new(false)})
	if err != nil {
		return
	}
	bus, err := ghw.PCI(ghw.WithPCIDB(db), ghw.WithDisableWarnings(), ghw.WithDisableTools(), ghw.WithDisableTopology())
	if err != nil {
		return
	}
	for _, device := range bus.Devices {
		pf := inv.PF(inventory.PFAddress(device.Address))
		if pf != nil && db.Products[pf.Vendor+pf.Device] != nil && device.Vendor.ID == pf.Vendor && device.Product.ID == pf.Device {
			pf.Model = device.Vendor.Name + " " + device.Product.Name
		}
	}
}
