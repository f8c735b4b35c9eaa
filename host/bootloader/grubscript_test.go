package bootloader

import "testing"

func TestDefaultEntryOfAnUbuntuStyleScript(t *testing.T) {
	const config = `# it's generated {
function gfxmode {
	set vt_handoff=vt.handoff=7
	set default=1
}
if [ "${next_entry}" ] ; then set default="${next_entry}"; else set default="Bob's Linux"; fi
set tuned_params="skew_tick=1 nohz=on"
menuentry 'Firmware' --id fw { fwsetup; }
menuentry 'Bob'\''s Linux' --class os $menuentry_id_option 'simple' {
	if [ x$grub_platform = xxen ]; then insmod xzio; fi
	linux /vmlinuz ro memmap=4G\$8G a="b c" \
		ds=x\;s=y $vt_handoff ${tuned_params} # a comment
}`
	const want = `ro memmap=4G$8G a="b c" ds=x;s=y skew_tick=1 nohz=on`
	if line, _ := defaultEntry(config, variables{}); line.String() != want {
		t.Errorf("got %q, want %q", line, want)
	}
	if line, isLinux := defaultEntry(config, variables{"next_entry": "fw"}); isLinux {
		t.Errorf("the firmware entry gave %q", line)
	}
}
