# shellcheck shell=bash
# Sourced by the scripts beside it: moves to the checkout's root and puts its tools on PATH.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

# Debian keeps nginx and HAProxy in /usr/sbin, which ordinary users do not have on PATH.
PATH="$PWD/build/node/bin:$PWD/build/deploy-tools/bin:$PWD/node_modules/.bin:$PATH:/usr/sbin"

die() {
    printf '%s: %s\n' "${0##*/}" "$1" >&2
    exit "${2:-1}"
}

# build PRESET: configures it once, then brings it up to date.
build() {
    [[ -f build/$1/build.ninja ]] || cmake --preset "$1" --log-level=WARNING
    cmake --build --preset "$1"
}

# run_unit_tests PRESET: runs them at the debug level, and searches what they show for secrets.
run_unit_tests() {
    local log=build/$1/unit-tests.log transcript=$PWD/build/$1/unit-tests.transcript
    : >"$transcript"
    TEST_LOG_LEVEL=debug TEST_TRANSCRIPT=$transcript "build/$1/bin/unit-tests" 2>&1 |
        tee "$log" | sed -E '/^[0-9T:-]+Z (debug|info|warn) /d'
    # Criterion has passed a test by the time its process exits and looks for leaks.
    if grep -qE 'Sanitizer|runtime error:' "$log"; then
        die "a sanitizer reported an error above"
    fi
    node tests/interop/harness/leaks/search-unit-tests.js "$transcript" "$log"
}

# run_interop_tests PRESET
run_interop_tests() {
    SIDEKEY=${SIDEKEY:-$PWD/build/$1/bin/sidekey} node --test --test-reporter=spec \
        --test-timeout=300000 --test-concurrency="$(nproc)" 'tests/interop/**/*.test.js'
}

# run_stages ALL [STAGE...]: calls stage_NAME for each stage named, or for every word of ALL.
# A failed stage does not hide the ones after it.
run_stages() {
    local all=$1 stages=("${@:2}") stage started status failed=()
    ((${#stages[@]})) || read -ra stages <<<"$all"
    for stage in "${stages[@]}"; do
        [[ " $all " == *" $stage "* ]] || die "no stage named '$stage'; choose from: $all" 2
    done
    for stage in "${stages[@]}"; do
        started=$SECONDS
        printf '== %s\n' "$stage"
        # Not "if stage_x", because bash ignores set -e inside a condition.
        set +e
        (
            set -e
            "stage_$stage"
        )
        status=$?
        set -e
        ((status == 0)) || failed+=("$stage")
        printf '== %s: exit %d after %d s\n' "$stage" "$status" $((SECONDS - started))
    done
    ((${#failed[@]} == 0)) || die "failed: ${failed[*]}"
}
