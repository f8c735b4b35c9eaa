# build.sh runs nfpm in a scratch folder, where root/ is what stage.sh laid out.
name: sriovd
arch: ${ARCH}
version: ${VERSION}
version_schema: none
release: "1"
section: admin
priority: optional
maintainer: ${MAINTAINER}
homepage: https://github.com/sriovd/sriovd
license: Apache-2.0
description: |-
  SR-IOV VFs and kernel parameters for Kubernetes nodes
  sriovd creates SR-IOV virtual functions and sets kernel parameters before
  kubelet starts, keeps them so, and rolls later changes through a cluster a
  few nodes at a time. It changes nothing until it is given a config.
changelog: changelog.yaml
umask: 0o022

# gzip is quick to unpack, and every dpkg and rpm reads it.
deb:
  compression: gzip
rpm:
  compression: gzip
  group: System/Daemons
  buildhost: reproducible

overrides:
  deb:
    recommends: [systemd, kmod]
    suggests: [pci.ids]
    scripts:
      postinstall: packaging/deb/postinst
      preremove: packaging/deb/prerm
      postremove: packaging/deb/postrm
  rpm:
    recommends: [systemd, kmod]
    suggests: [hwdata]
    scripts:
      postinstall: packaging/rpm/post
      preremove: packaging/rpm/preun
      postremove: packaging/rpm/postun

# This comes last: build.sh appends the RPM's man pages, since nfpm expands no glob for the type doc.
contents:
  - {src: root/usr/bin/sriovd, dst: /usr/bin/sriovd}
  - {src: root/usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/}
  - {src: root/usr/lib/systemd/system-preset/*, dst: /usr/lib/systemd/system-preset/}
  - {src: root/usr/lib/systemd/network/*, dst: /usr/lib/systemd/network/}
  - {src: root/usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: root/usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: root/usr/share/sriovd/*, dst: /usr/share/sriovd/}
  - {dst: /usr/share/sriovd, type: dir}
  - {dst: /etc/sriovd, type: dir}
  - {dst: /etc/sriovd/config.d, type: dir}

  - {packager: deb, src: root/usr/share/man/man8/*, dst: /usr/share/man/man8/}
  - {packager: deb, src: root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/}
  - {packager: deb, src: copyright, dst: /usr/share/doc/sriovd/copyright}
  - {packager: deb, src: THIRD-PARTY.gz, dst: /usr/share/doc/sriovd/THIRD-PARTY.gz}
  - {packager: deb, src: packaging/deb/lintian-overrides, dst: /usr/share/lintian/overrides/sriovd, file_info: {mode: 0o644}}

  - {packager: rpm, src: root/usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/}
  - {packager: rpm, dst: /usr/share/licenses/sriovd, type: dir}
  - {packager: rpm, src: root/usr/share/licenses/sriovd/LICENSE, dst: /usr/share/licenses/sriovd/LICENSE, type: license}
  - {packager: rpm, src: root/usr/share/licenses/sriovd/THIRD-PARTY, dst: /usr/share/licenses/sriovd/THIRD-PARTY, type: license}
