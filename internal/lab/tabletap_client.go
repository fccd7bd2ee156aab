package lab

import (
	"os"
	"path/filepath"
)

// LastResponse returns the last GetTableResp that OpenSM sent to anyone, whole.
func (tap *TableTap) LastResponse() ([]byte, error) {
	return os.ReadFile(filepath.Join(tap.f.dir, "response"))
}
