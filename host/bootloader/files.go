package bootloader

import (
	"errors"
	"io/fs"
	"path"
)

func readOptional(seam Seam, file string) (text string, found bool, err error) {
	data, err := seam.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	return string(data), err == nil, err
}

// replace writes through symbolic links, such as a grubenv that lives on the EFI partition.
func replace(seam Seam, file, text string, mode fs.FileMode) error {
	const maxLinks = 8
	for range maxLinks {
		target, err := seam.Readlink(file)
		if err != nil {
			break
		}
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(file), target)
		}
		file = target
	}
	return seam.ReplaceFile(file, []byte(text), mode)
}
