// Package agentfuzz holds the native fuzz targets of the Agent and the SA's server.
//
// Go scans the coverage counters of the whole test binary after each input. These
// targets stand apart so that they link no simulator, which would cost more than they do.
package agentfuzz
