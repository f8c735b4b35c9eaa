//go:build vm

package packaging

import (
	"encoding/json"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func validIgnition(t *testing.T, sriovd string) {
	need(t, "ignition-validate:ignition")
	dir := t.TempDir()
	write(t, dir+"/config.toml", read(t, "../config.toml.example"))
	write(t, dir+"/config.d/10 größe.toml", "# 100% \"text\"\n[kubernetes]\nkubelet_units = [\"mine.service\"]\n")
	render := func(args ...string) string {
		return run(t, dir, append([]string{sriovd, "render", "--config", "config.toml"}, args...)...)
	}

	_, second, _ := strings.Cut(render("machineconfig"), "\n---\n")
	var machineConfig struct {
		Spec struct{ Config json.RawMessage }
	}
	if err := yaml.Unmarshal([]byte(second), &machineConfig); err != nil {
		t.Fatal(err)
	}
	const url = "--binary-url=https://example.com/sriovd"
	for name, document := range map[string]string{
		"fcos":          render("ignition", url, "--binary-hash", strings.Repeat("ab", 32)),
		"flatcar":       render("ignition", url, "--binary-hash", strings.Repeat("ab", 64), "--os", "flatcar"),
		"machineconfig": string(machineConfig.Spec.Config),
	} {
		write(t, dir+"/"+name, document)
		// It only warns of a key that it does not know.
		if out := run(t, dir, "ignition-validate", name); out != "" {
			t.Errorf("%s: %s", name, out)
		}
	}
}
