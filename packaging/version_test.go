package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestGivenVersionsAreSpelledForBothFormats(t *testing.T) {
	script, err := filepath.Abs("version.sh")
	if err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]string{
		"1.2.0": "1.2.0", "v1.2.0": "1.2.0", "v1.2.0-rc.1": "1.2.0~rc.1", "0.0.0+git5.1a2b3c4d": "0.0.0+git5.1a2b3c4d",
		"":       "0.0.0", // and no repository
		"latest": "", "v": "", "1.0 beta": "", "1:2": "", "1/2": "", "1..2": "", "1_2": "",
	} {
		cmd := exec.CommandContext(t.Context(), script, given)
		cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}
		out, err := cmd.CombinedOutput()
		got := strings.TrimSpace(string(out))
		if want == "" && (err == nil || !strings.Contains(got, "cannot be a package's version")) || want != "" && (err != nil || got != want) {
			t.Errorf("%q: got %q, %v; want %q", given, got, err, want)
		}
	}
}
