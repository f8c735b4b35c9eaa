package cmdline

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestParseReadsAsTheKernelDoes(t *testing.T) {
	for text, want := range map[string]string{
		" ro\tquiet \n":        `ro; quiet; `,
		`a="b c" "d=e f" "g"`:  `a→b c; d→e f; g; `,
		`a= =b root=UUID=1`:    `a→; =b; root→UUID=1; `,
		`a=b"c d"e f`:          `a→b"c d"e; f; `,
		"a=\"never closed b\n": `a→never closed b; `,
		`" -- x`:               ` -- x; `,
	} {
		got := ""
		for _, arg := range Parse(text) {
			got += arg.Name()
			if value, given := arg.Value(); given {
				got += "→" + value
			}
			got += "; "
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for _, arg := range []Arg{"quiet", "pci=realloc=on", "isolcpus=managed_irq,1-3", `dyndbg="file x.c +p"`, "hugepages=0:4,1:4", "hugepagesz", "a="} {
		if err := Check(arg); err != nil {
			t.Error(err)
		}
	}
	for arg, cause := range map[Arg]string{
		"": "empty", "a b": "space", " a": "space", "a\nb": "control", `a="b`: "unbalanced", "--": "init", "=a": "no name",
		"a=$(id)": "'$'", "a=`id`": "'`'", "a;reboot": "';'", "a='b'": "as typed", `a=b\`: "as typed", `a=b"c"`: "whole value",
		`"a=b"`: "whole value", "#a": "punctuation", "a=“b”": "ASCII", "hugepagesz=big": "no size", "hugepages=x": "no count",
		Arg(strings.Repeat("a", 2000)): "limit",
	} {
		if err := Check(arg); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.20q: got %v, want %q in it", arg, err, cause)
		}
	}
}

func TestComparisons(t *testing.T) {
	const pools = "hugepagesz=2M hugepages=4 hugepagesz=1G hugepages=4"
	methods := map[string]func(Line, Line) Line{"missing": Line.Missing, "matching": Line.Matching, "except": Line.Except}
	for _, c := range []struct{ line, method, other, want string }{
		{"intel_iommu=on,sm_on", "missing", "intel-iommu=on", ""},
		{"intel_iommu=on intel_iommu=sm_on", "missing", "intel_iommu=on,sm_on", ""},
		{"intel_iommu=on intel_iommu=off", "missing", "intel_iommu=on", "intel_iommu=on"},
		{"intel_iommu=on iommu=pt intel_iommu=pt iommu=on", "missing", "intel_iommu=on iommu=pt", ""},
		{"isolcpus=1,2", "missing", "isolcpus=1", "isolcpus=1"},
		{"a=1 a=2", "missing", "a=1", "a=1"},
		{"a=2", "missing", "a=1 a=2", "a=1 a=2"},
		{"console=tty0 console=ttyS0 pci=noaer pci=realloc=on", "missing", "console=tty0 pci=noaer,realloc", ""},
		{"ro -- quiet", "missing", "quiet", "quiet"},
		{`"a=b c"`, "missing", `a="b c"`, ""},
		{pools, "missing", "hugepagesz=1024M hugepages=4", ""},
		{pools + " hugepagesz=1G hugepages=8", "missing", "hugepagesz=1G hugepages=8", "hugepagesz=1G hugepages=8"},
		{"default_hugepagesz=1G hugepages=4", "missing", "hugepagesz=1G hugepages=4", ""},
		{"default_hugepagesz=1G hugepages=4", "missing", "hugepages=4", ""},
		{"default_hugepagesz=1G", "missing", "default_hugepagesz=1G hugepages=4", "hugepagesz=1G hugepages=4"},
		{"hugepagesz=1G default_hugepagesz=1G hugepages=4", "missing", "hugepagesz=1G hugepages=4", ""},
		{"hugepagesz=1G hugepages=4 default_hugepagesz=1G hugepages=8", "missing", "hugepagesz=1G hugepages=4", ""},
		{"hugepagesz=1G hugepagesz=2M default_hugepagesz=1G hugepages=4", "missing", "hugepagesz=2M hugepages=4", ""},
		{"a=1 a a-b=2 c", "matching", "a a_b=2 c=1", "a=1 a a-b=2"},
		{pools, "matching", "hugepagesz=1024M", "hugepagesz=1G hugepages=4"},
		{pools, "matching", "hugepagesz=1G hugepages=4", "hugepagesz=1G hugepages=4"},
		{pools, "matching", "hugepagesz hugepages", pools},
		{"default_hugepagesz=1G hugepages=4", "matching", "default_hugepagesz", "default_hugepagesz=1G hugepages=4"},
		{"a=1 b iommu=pt console=tty0", "except", "a=2 iommu=nopt console=tty1", "b console=tty0"},
		{pools, "except", "hugepagesz=1G hugepages=8", "hugepagesz=2M hugepages=4"},
	} {
		if got := methods[c.method](Parse(c.line), Parse(c.other)).String(); got != c.want {
			t.Errorf("%q %s %q: got %q, want %q", c.line, c.method, c.other, got, c.want)
		}
	}
}

func outcome(line Line, clashes []Clash) string {
	if len(clashes) > 0 {
		return fmt.Sprintf("%s against %s", clashes[0].Ours, clashes[0].Theirs)
	}
	return line.String()
}

func TestMerge(t *testing.T) {
	for _, c := range [][3]string{
		{"a console=tty0", "console=ttyS0 a b b", "a console=tty0 console=ttyS0 b"},
		{"hugepagesz=2M hugepages=4", "hugepagesz=1G hugepages=4", "hugepagesz=2M hugepages=4 hugepagesz=1G hugepages=4"},
		{"iommu=pt", "iommu=nopt", "iommu=nopt against iommu=pt"},
		{"hugepagesz=1G hugepages=4", "hugepagesz=1024M hugepages=8", "hugepagesz=1024M hugepages=8 against hugepagesz=1G hugepages=4"},
		{"", "hugepagesz=1G hugepages=4 hugepagesz=1G hugepages=8", "hugepagesz=1G hugepages=8 against hugepagesz=1G hugepages=4"},
	} {
		if got := outcome(Merge(Parse(c[0]), Parse(c[1]))); got != c[2] {
			t.Errorf("%q and %q: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestReconcile(t *testing.T) {
	for _, c := range []struct{ base, want, remove, result string }{
		{"ro iommu=pt -- single", "iommu=pt a", "", "ro iommu=pt a -- single"},
		{`ro b="open`, "a", "", `ro a b="open`},
		{"iommu=nopt", "iommu=pt", "", "iommu=pt against iommu=nopt"},
		{"iommu=nopt ro", "iommu=pt", "iommu", "ro iommu=pt"},
		{"iommu=pt ro iommu=nopt", "iommu=pt", "iommu", "iommu=pt ro"},
		{"hugepagesz=2M hugepages=4 hugepagesz=1G hugepages=4", "hugepagesz=1G hugepages=8", "hugepagesz=1G", "hugepagesz=2M hugepages=4 hugepagesz=1G hugepages=8"},
		{"hugepagesz=1G", "hugepagesz=1G hugepages=8", "", "hugepagesz=1G hugepages=8 against hugepagesz=1G"},
		{"hugepagesz=1G ro", "hugepagesz=1G hugepages=8", "hugepagesz", "ro hugepagesz=1G hugepages=8"},
		{"hugepagesz=1G default_hugepagesz=1G hugepages=4", "hugepagesz=1G hugepages=8", "", "hugepagesz=1G hugepages=8 against hugepages=4"},
		{"hugepagesz=1G default_hugepagesz=1G hugepages=4", "", "hugepagesz hugepages", "default_hugepagesz=1G"},
		{"hugepages=4 default_hugepagesz=1G", "hugepagesz=1G hugepages=4", "default_hugepagesz", "hugepagesz=1G hugepages=4"},
		{"default_hugepagesz=1G hugepages=4", "hugepagesz=1G hugepages=4", "default_hugepagesz", "hugepagesz=1G hugepages=4"},
		// Their 1024 pages of 2M must not become 1024 of 1G.
		{"hugepages=1024", "default_hugepagesz=1G", "", "default_hugepagesz=1G against hugepages=1024"},
		{"hugepagesz=1G hugepages=4", "hugepages=16", "", "hugepages=16 against hugepagesz=1G hugepages=4"},
	} {
		edit, clashes := Reconcile(Parse(c.base), Parse(c.want), Parse(c.remove))
		if got := outcome(Parse(c.base).Apply(edit), clashes); got != c.result {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"", `ro a="b c" -- d`, `"`, "a=\"b\n", "hugepages=1 default_hugepagesz=1G hugepagesz=1G hugepages=2", "pci=a,b =\xa0", "hugepages=0 default_hugepagesz", "hugepages= default_hugepagesz="} {
		f.Add(seed)
	}
	blanks := strings.NewReplacer(" ", "", "\t", "", "\n", "", "\v", "", "\f", "", "\r", "", "\xa0", "")
	f.Fuzz(func(t *testing.T, text string) {
		if len(text) > MaxLine {
			text = text[:MaxLine]
		}
		line := Parse(text)
		if again := Parse(line.String()); !slices.Equal(again, line) {
			t.Fatalf("%q became %q", line.Strings(), again.Strings())
		}
		if blanks.Replace(line.String()) != blanks.Replace(text) {
			t.Fatalf("%q lost more than white space", line)
		}
		if missing := line.Missing(line); len(missing) > 0 {
			t.Fatalf("the line lacks its own %q", missing)
		}
		if !slices.Equal(line.Apply(Edit{}), line) {
			t.Fatal("the empty edit changed the line")
		}
		for _, arg := range line {
			if Check(arg) != nil || arg.IsHugePages() {
				continue
			}
			if added := Parse(line.Apply(Edit{Add: Line{arg}}).String()); len(added.Missing(Line{arg})) > 0 {
				t.Fatalf("%q does not reach the kernel in %q", arg, added)
			}
		}
	})
}
