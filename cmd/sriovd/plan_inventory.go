package main

import (
	"encoding/json"
	"fmt"

	"github.com/sriovd/sriovd/daemon/config"
	"github.com/sriovd/sriovd/host/inventory"
)

// maxInventorySize is room for some ten thousand VFs.
const maxInventorySize = 8 << 20

func (a *app) readInventory(path string) (*inventory.Inventory, error) {
	name, data, err := a.readInput(path, maxInventorySize)
	if err != nil {
		return nil, err
	}
	var inv inventory.Inventory
	text, err := config.DecodeText(data)
	if err == nil {
		err = json.Unmarshal([]byte(text), &inv)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; make it with `sriovd discover -o json`", name, err)
	}
	return &inv, nil
}
