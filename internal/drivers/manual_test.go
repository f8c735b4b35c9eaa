package drivers

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sriovd/sriovd/host/inventory"
)

var update = flag.Bool("update", false, "write the tables of docs/cards.md")

func (h Habit) response() string {
	return map[Habit]string{
		Lacks: "a problem", Refuses: "a problem", Ignores: "a problem", NeedsNoBridge: "a problem, if VFs must be made",
		NeedsCarrier: "[waits](#rates)", NeedsGUID: "[gives it one](#addresses)", NeedsMAC: "[gives it one](#addresses)",
		ModeBeforeVFs: "sets the mode first", ModeAfterVFs: "makes the VFs first, and binds them last",
		UpBeforeVFs: "brings the PF up first", UpAfterVFs: "brings the PF up last", InvalidInReset: "tries for 10 s",
		PauseBeforeReset: "[sets them first](card-settings.md#ethtool)",
		BusyWithFlows:    "the change fails, and says so", LowersMTU: "the change fails, and says so", HidesRDMA: "looks at each VF",
	}[h]
}

func (row *Row) where() string {
	link := map[inventory.LinkType]string{inventory.Ethernet: "Ethernet", inventory.InfiniBand: "InfiniBand"}[row.Link]
	where := strings.Fields(fmt.Sprint(link, " ", row.Mode, " ", strings.Join(row.Devices, " ")))
	return strings.Join(where, ", ")
}

func tables() string {
	var page strings.Builder
	title := ""
	for _, row := range table() {
		driver := strings.Join(row.Drivers, ", ")
		if driver == "" {
			driver = "Any driver"
		}
		if driver != title {
			title = driver
			fmt.Fprintf(&page, "\n## %s\n\n| Where | Keys | Fact | sriovd | Source |\n|---|---|---|---|---|\n", title)
		}
		var keys []string
		for _, key := range row.Keys {
			owner, name, found := strings.Cut(string(key), "'s ")
			if found {
				keys = append(keys, owner+"'s `"+name+"`")
			} else {
				keys = append(keys, "`"+owner+"`")
			}
		}
		fmt.Fprintf(&page, "| %s | %s | %s | %s | %s |\n", row.where(), strings.Join(keys, ", "), row.Fact, row.Habit.response(), row.Source)
	}
	return page.String()
}

func TestTheManualHasTheTable(t *testing.T) {
	const path, mark = "../../docs/cards.md", "-->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	prose, _, _ := strings.Cut(string(page), mark)
	want := prose + mark + tables()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/cards.md is out of date; run `go test ./internal/drivers -update`")
	}
}

func TestEachRowHasASourceAndEachProblemARemedy(t *testing.T) {
	for _, row := range table() {
		if !strings.Contains(row.Source, ".c") || row.Habit.response() == "" || (len(row.Keys) > 0 && row.Remedy == "") || (row.Habit <= Ignores && len(row.Keys) == 0) {
			t.Errorf("this row is not whole: %+v", row)
		}
	}
}
