package main

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func TestNoTextReachesTheTerminalAsAControl(t *testing.T) {
	hostile := rapid.SampledFrom([]rune("\x1b\a\r\n\t\x00\x7f\u009b\u202e\u2028\U000e0001[m é"))
	control := func(r rune) bool { return !unicode.IsGraphic(r) }
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(hostile).Draw(t, "text")
		var table, document strings.Builder
		(&printer{w: &table}).table(nil, [][]span{{plain(text + "\x9b"), red.of(text)}})
		if err := writeJSON(&document, text, ""); err != nil {
			t.Fatal(err)
		}
		for _, written := range []string{table.String(), document.String()} {
			if line := strings.TrimSuffix(written, "\n"); strings.ContainsFunc(line, control) || strings.ToValidUTF8(line, "") != line {
				t.Fatalf("wrote %q", written)
			}
		}
		var back string
		if err := json.Unmarshal([]byte(document.String()), &back); err != nil || back != text {
			t.Fatalf("JSON gave back %q, %v", back, err)
		}
	})
}
