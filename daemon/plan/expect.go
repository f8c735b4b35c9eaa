package plan

import (
	"fmt"
	"maps"

	"github.com/sriovd/sriovd/host/inventory"
)

// Expect adds the cards of those PFs that are there now.
func (u *Undo) Expect(inv *inventory.Inventory, addresses []inventory.PFAddress) {
	cards := map[inventory.PFAddress]PF{}
	for _, address := range addresses {
		if pf := inv.PF(address); pf != nil && pf.Usable() {
			cards[address] = PF{Card: cardOf(pf)}
		}
	}
	if maps.Copy(cards, u.Expected.PFs); len(cards) > 0 {
		u.Expected = State{PFs: cards}
	}
}

func (c *comparer) findExpected() {
	for address, expected := range c.Undo.Expected.PFs {
		if pf := expected.Card.find(c.Inventory, address); pf == nil || !pf.Usable() {
			c.plan.Lost[address] = fmt.Sprintf("%s (%s) has gone since this operation began", expected.Card.Name, address)
		}
	}
}
