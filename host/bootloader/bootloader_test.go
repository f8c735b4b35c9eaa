package bootloader_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sriovd/sriovd/host/bootloader"
	"github.com/sriovd/sriovd/host/cmdline"
	"github.com/sriovd/sriovd/test/sim/bootloaders"
)

const theirs = "iommu=nopt console=tty0 hugepagesz=2M hugepages=4 quiet"

func edit(add, remove string) cmdline.Edit {
	return cmdline.Edit{Add: cmdline.Parse(add), Remove: cmdline.Parse(remove)}
}

// The first shares a name and a count with someone else's arguments.
func first() cmdline.Edit {
	return edit("iommu=pt console=ttyS1 hugepagesz=1G hugepages=4", "iommu=nopt")
}

func second() cmdline.Edit {
	return edit("hugepagesz=2M hugepages=8 nosmt", "hugepagesz=2M hugepages=4 quiet")
}

func eachBackEnd(t *testing.T, test func(t *testing.T, kind string, fresh func() *host)) {
	for name, setup := range map[string]func(string) *bootloaders.Setup{
		"grub": bootloaders.GRUB, "grubby": bootloaders.Grubby, "grubby kernelopts": bootloaders.GrubbyKernelopts,
		"rpm-ostree": bootloaders.RPMOSTree, "systemd-boot": bootloaders.SystemdBoot, "systemd-boot 252": bootloaders.SystemdBoot252,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, strings.Fields(name)[0], func() *host { return newHost(t, setup(theirs)) })
		})
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func sorted(line cmdline.Line) cmdline.Line { return slices.Sorted(slices.Values(line)) }

func failsWith(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want an error with %q", err, cause)
	}
}

func TestPromiseOwnershipEditsComeAndGoWithoutTrace(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, kind string, fresh func() *host) {
		h := fresh()
		base, files := h.running(), h.files()
		for _, e := range []cmdline.Edit{first(), first(), second(), {}} {
			h.stage(e)
			next := h.read()
			equal(t, "bootloader", next.Bootloader, kind)
			equal(t, "edit", [][]string{next.Added, next.Removed}, [][]string{e.Add.Strings(), e.Remove.Strings()})
			equal(t, "base", next.Base, base.String())
			equal(t, "hindrances", fmt.Sprint(next.Unfinished, next.Busy, next.ReadOnly), "false")
			equal(t, "booted line", h.reboot().String(), next.Cmdline)
			equal(t, "arguments", sorted(h.running()), sorted(base.Apply(e)))
			equal(t, "missing", h.running().Missing(e.Add), nil)
		}
		if h.read().Unfinished {
			h.stage(cmdline.Edit{})
		}
		equal(t, "line", h.running(), base)
		equal(t, "edited", h.loader().Edited(), false)
		equal(t, "files", h.files(), files)
	})
}

func TestNewKernelsGetTheEditAndLoseItAgain(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, _ string, fresh func() *host) {
		h := fresh()
		base := h.running()
		h.stage(first())
		h.addKernel("6.2.0")
		equal(t, "new kernel", sorted(h.reboot()), sorted(base.Apply(first())))
		equal(t, "unfinished", h.read().Unfinished, false)
		h.stage(cmdline.Edit{})
		equal(t, "undone", h.reboot(), base)
		h.addKernel("6.3.0")
		equal(t, "the kernel after", h.reboot(), base)
	})
}

func TestPromiseResumeStageStoppedAtEverySideEffect(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, _ string, fresh func() *host) {
		for _, c := range [][3]cmdline.Edit{
			{{}, first(), first()}, {{}, first(), {}}, {first(), second(), second()}, {first(), second(), first()},
			{first(), second(), {}}, {first(), {}, {}}, {first(), {}, second()},
		} {
			for _, powerCut := range []bool{false, true} {
				for n, stopped := 0, true; stopped; n++ {
					h, when := fresh(), fmt.Sprintf("%v stopped at %d, power cut %t: ", c, n, powerCut)
					base := h.running()
					h.stage(c[0])
					h.reboot()
					if stopped = h.stageUntil(n, c[1]); !stopped && n == 0 {
						t.Fatal(when + "never stopped")
					}
					if powerCut {
						h.powerCut()
					}
					next := h.read()
					equal(t, when+"base", next.Base+next.Busy, base.String())
					if !next.Unfinished {
						claimed := edit(strings.Join(next.Added, " "), strings.Join(next.Removed, " "))
						equal(t, when+"line", sorted(cmdline.Parse(next.Cmdline)), sorted(base.Apply(claimed)))
					}
					h.stage(c[2])
					equal(t, when+"result", sorted(h.reboot()), sorted(base.Apply(c[2])))
					h.stage(cmdline.Edit{})
					h.addKernel("6.2.0")
					equal(t, when+"undone", h.reboot(), base)
				}
			}
		}
	})
}

func TestPromiseOwnershipKeepsWhatAnAdminAddsLater(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, kind string, fresh func() *host) {
		h := fresh()
		want := append(h.running(), "console=ttyS1", "audit=1")
		h.stage(first())
		h.reboot()
		switch kind {
		case bootloader.GRUB:
			h.rewrite("/etc/default/grub", "quiet", "quiet console=ttyS1 audit=1")
			h.run("update-grub")
		case bootloader.RPMOSTree:
			h.run("rpm-ostree", "kargs", "--append=console=ttyS1", "--append=audit=1")
			h.run("systemctl", "start", "ostree-finalize-staged.service")
			h.reboot()
		default:
			h.rewrite(newestEntry, "\noptions ", "\noptions console=ttyS1 audit=1 ")
		}
		equal(t, "base", sorted(cmdline.Parse(h.read().Base)), sorted(want))
		h.stage(cmdline.Edit{})
		equal(t, "undone", sorted(h.reboot()), sorted(want))
	})
}

func TestArgumentsArriveAsTypedOrAreRefused(t *testing.T) {
	eachBackEnd(t, func(t *testing.T, kind string, fresh func() *host) {
		h := fresh()
		files := h.files()
		for add, cause := range map[string]string{"a=$(false)": "'$'", "a;b": "';'", `a="b`: "unbalanced", strings.Repeat("abc ", 500): "limit"} {
			failsWith(t, h.loader().Stage(t.Context(), edit(add, "")), cause)
		}
		equal(t, "files", h.files(), files)
		typed := edit(`dyndbg="file *.c +p" a=[b]!#~(c)`, "")
		if kind == bootloader.Grubby || kind == bootloader.RPMOSTree {
			failsWith(t, h.loader().Stage(t.Context(), typed), "quotes")
			typed.Add = typed.Add[1:]
		}
		h.stage(typed)
		equal(t, "missing", h.reboot().Missing(typed.Add), nil)
		equal(t, "unfinished", h.read().Unfinished, false)
	})
}
