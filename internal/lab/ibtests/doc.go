// Package ibtests tests ibwire on InfiniBand ports of a real kernel, beside OpenSM and
// infiniband-diags. The tests have the build tag "softib", and internal/lab/bin/ib-tests
// runs them in the guest of ib-vm. Each starts a fabric of its own there.
package ibtests
