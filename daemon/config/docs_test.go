package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readText(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestHintsKnowTheKeysThatParseReads(t *testing.T) {
	for _, home := range homes() {
		_, err := Parse(sourcesOf(strings.TrimPrefix(home[0]+".zzzzzz = 1", ".")))
		_, rest, _ := strings.Cut(err.Error(), "the keys here are ")
		read, _, _ := strings.Cut(rest, "\n")
		if got, want := sortedSet(strings.Split(read, ", ")), sortedSet(strings.Fields(home[1])); !slices.Equal(got, want) {
			t.Errorf("[%s] reads %v, but hints know %v", home[0], got, want)
		}
	}
}

func TestReferenceAndExampleNameEveryKey(t *testing.T) {
	sections := map[string]string{}
	for section := range strings.SplitSeq(readText(t, "../../docs/configuration.md"), "\n### ") {
		title, body, _ := strings.Cut(section, "\n")
		sections[strings.Trim(title, "`[]")] = body
	}
	sections[""] = sections["Top level"]
	example := readText(t, "../../config.toml.example")
	for _, home := range homes() {
		for key := range strings.FieldsSeq(home[1]) {
			if sections[strings.TrimPrefix(home[0]+"."+key, ".")] != "" {
				continue
			}
			if !strings.Contains(sections[home[0]], "`"+key+"`") {
				t.Errorf("docs/configuration.md lacks %s under [%s]", key, home[0])
			}
			if !strings.Contains(example, key+" = ") {
				t.Errorf("config.toml.example lacks %s", key)
			}
		}
	}
}

func TestExampleShowsTheDefaults(t *testing.T) {
	example := readText(t, "../../config.toml.example")
	blocks, tables, _ := strings.Cut(example, "\n[boot]")
	tables = regexp.MustCompile(`(?s)#\[\[rollout.window]].*?\n\n`).ReplaceAllString(tables, "")
	tables = regexp.MustCompile(`(?m)^#(\w+ = )`).ReplaceAllString(tables, "$1")
	spelledOut := strings.Replace(blocks, "#stale_after", "stale_after", 1) + "\n[boot]" + tables
	if got, want := mustParse(t, spelledOut), mustParse(t, example); !strings.Contains(tables, "\nlisten") || got.Hash != want.Hash {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTOMLInTheDocsIsValid(t *testing.T) {
	fence := regexp.MustCompile("(?s)```toml\n(.*?)```")
	for _, root := range []string{"../../docs", "../../README.md"} {
		err := filepath.WalkDir(root, func(page string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(page) != ".md" {
				return err
			}
			for _, block := range fence.FindAllStringSubmatch(readText(t, page), -1) {
				if _, err := Parse([]Source{{Name: page, Text: block[1]}}); err != nil {
					t.Errorf("%v\nin\n%s", err, block[1])
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.Error(err)
		}
	}
}
