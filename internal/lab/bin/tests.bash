# What kernel-tests and ib-tests share. Source it in the root of the checkout. It
# makes $files, for the guest, and builds $tmp/umadpeer, a peer on libibumad.

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

[[ $# == 0 || ($# == 1 && $1 != -*) || ($# -le 2 && $1 == --bench) ]] || die "usage: ${0##*/} [--bench] [PATTERN]"

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
files=$tmp/files
mkdir "$files"

export CGO_ENABLED=0 GOOS=linux GOARCH=${GOARCH:-amd64}
gcc -O2 -Wall -I/usr/include/infiniband -o "$tmp/umadpeer" transport/ibumad/testdata/umadpeer.c -libumad

# Passes on the output of go test -v, and fails unless a test passed and none was skipped.
verdict() {
	local passed
	tee "$tmp/log"
	! grep -q -- '--- SKIP' "$tmp/log" || die "a test was skipped"
	passed=$(grep -c '^--- PASS' "$tmp/log") || die "no test passed"
	echo "${0##*/}: $passed passed, $(grep -c '^--- FAIL' "$tmp/log") failed"
}

# Prints the JSON lines in the output of a benchmark, and all of it on standard error.
results() {
	tee "$tmp/log" >&2
	grep -o '{"Work".*}' "$tmp/log" || die "no benchmark ran"
}
