package status

import (
	"encoding/json"
	"fmt"
	"io/fs"
)

// The files through which commands and the daemon talk. They last until the next boot.
const (
	// Path holds the daemon's Status.
	Path = "/run/sriovd/status.json"
	// RetryPath asks the daemon, by existing, to clear a failure.
	RetryPath = "/run/sriovd/retry"
)

type reader interface {
	ReadFile(path string) ([]byte, error)
}

type writer interface {
	ReplaceFile(path string, data []byte, mode fs.FileMode) error
}

// Read returns what the daemon last published.
func Read(files reader) (Status, error) {
	var s Status
	text, err := files.ReadFile(Path)
	if err != nil {
		return s, err
	}
	if err := json.Unmarshal(text, &s); err != nil {
		return s, fmt.Errorf("%s: %w", Path, err)
	}
	return s, nil
}

// Write publishes a status to everyone on the host. It holds nothing secret.
func Write(files writer, s Status) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return files.ReplaceFile(Path, append(text, '\n'), 0o644)
}
