package importer

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"golang.org/x/text/encoding/unicode"

	"github.com/sriovd/sriovd/daemon/config"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata")

func cases(t testing.TB) map[string]*txtar.Archive {
	names, _ := filepath.Glob("testdata/*.txtar")
	archives := map[string]*txtar.Archive{}
	for _, name := range names {
		a, err := txtar.ParseFile(name)
		if err != nil {
			t.Fatal(err)
		}
		archives[name] = a
	}
	if len(archives) == 0 {
		t.Fatal("no cases in testdata")
	}
	return archives
}

func output(data []byte) string {
	toml, _, err := Import([]File{{"in.yaml", data}}, "example.com")
	if err != nil {
		return err.Error() + "\n"
	}
	return string(toml)
}

func TestImport(t *testing.T) {
	for name, a := range cases(t) {
		in, got := a.Files[0].Data, output(a.Files[0].Data)
		if *update {
			a.Files[1].Data = []byte(got)
			if err := os.WriteFile(name, txtar.Format(a), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got != string(a.Files[1].Data) {
			t.Errorf("%s: got\n%s", name, got)
		}
		windows, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(string(in), "\n", "\r\n"))
		if other := output([]byte(windows)); other != got {
			t.Errorf("%s as PowerShell saves it: got\n%s", name, other)
		}
	}
}

func TestInputThatGivesNoConfigIsRefused(t *testing.T) {
	bomb := "kind: List\na0: &a0 [~, ~]\n"
	for i := 1; i < 8; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 50))
	}
	for in, want := range map[string]string{
		"":                                 "the file is empty",
		"kind: List\nitems: []":            errNoPolicy.Error(),
		"&a [*a]":                          "nested more than",
		bomb + "items: *a7":                "more than 1048576 values",
		strings.Repeat("#", MaxFileSize+1): "larger than 8 MiB",
	} {
		if got := output([]byte(in)); !strings.Contains(got, want) {
			t.Errorf("%.20q: got %.200s", in, got)
		}
	}
	if _, _, err := Import(nil, "a\"\nb"); err == nil || !strings.Contains(err.Error(), "resource prefix") {
		t.Errorf("got %v", err)
	}
}

func TestManyKindsOfNodeGetABlockEach(t *testing.T) {
	in := ""
	for i := range 14 {
		in += sample{name: fmt.Sprint("p", i), label: fmt.Sprint("role", i), pf: "eth0", numVFs: 20 - i}.yaml()
	}
	if got := output([]byte(in)); strings.Count(got, "[[pf]]") != 14 || !strings.Contains(got, "Warning: many policies") {
		t.Errorf("got\n%.2000s", got)
	}
}

func FuzzImport(f *testing.F) {
	for _, a := range cases(f) {
		f.Add(a.Files[0].Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		toml, warnings, err := Import([]File{{"in.yaml", data}}, "example.com")
		if errs, ok := errors.AsType[config.Errors](err); ok && errs[0].File != "in.yaml" && !strings.Contains(err.Error(), "PCIDEVICE_") {
			t.Fatalf("a mistake was found only in the output: %v", err)
		}
		if err == nil && strings.Count(string(toml), "#\n# Warning: ") != len(warnings) {
			t.Fatalf("%d warnings, but the config is\n%s", len(warnings), toml)
		}
	})
}
