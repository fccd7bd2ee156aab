package oracle

import "github.com/ibwire/ibwire/congestion"

var _ = addParts(&congestion.SwitchLog{}, &congestion.CALog{})
