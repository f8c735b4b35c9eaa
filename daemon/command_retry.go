package daemon

import "github.com/sriovd/sriovd/daemon/status"

// Retry asks the daemon to clear a failure and try again.
func Retry(o Options) error { return o.Machine.ReplaceFile(status.RetryPath, nil, 0o600) }
