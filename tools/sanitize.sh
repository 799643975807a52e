#!/bin/sh
# `make sanitize`: first `build`, then `run`, whose other arguments go to pytest.
# AddressSanitizer and UndefinedBehaviorSanitizer watch the tests, on the instruction set that arrayx chooses.
# ThreadSanitizer watches the C checks.
set -eu

build() {
    flags="-Doptimization=1 -Db_lundef=false"
    chosen=$(python -c 'from arrayx._ffi import lib; print(lib.ax_isa_name())')
    # GCC's check of object sizes misjudges thread-local arrays, and AddressSanitizer covers it.
    python -m pip install --quiet --no-build-isolation --no-deps --upgrade --target build/address/site . -Cbuild-dir=build/address \
        $(printf -- '-Csetup-args=%s ' $flags -Db_sanitize=address,undefined -Dinstruction_sets="$chosen") \
        -Csetup-args='-Dc_args=-g1 -fno-sanitize=object-size -fno-sanitize-recover=all'
    meson setup --reconfigure build/thread $flags -Db_sanitize=thread -Dinstruction_sets=baseline -Dmodule=false -Dc_args=-g1 >/dev/null
    ninja --quiet -C build/thread tests/native/check
}

run() {
    keep_pages=allocator_release_to_os_interval_ms=-1:clear_shadow_mmap_threshold=67108864 # or faults take much of the time
    # Python is not built with the sanitizer, so that is loaded first, with the C++ library whose exceptions it intercepts.
    PYTHONPATH="$PWD/build/address/site" \
        LD_PRELOAD="$(${CC:-cc} -print-file-name=libasan.so) $(${CC:-cc} -print-file-name=libstdc++.so.6)" \
        ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=32:malloc_context_size=3:$keep_pages \
        UBSAN_OPTIONS=halt_on_error=1 ARRAYX_OPENCL=0 ARRAYX_CUDA=0 \
        ARRAYX_TEST_EXAMPLES="${ARRAYX_TEST_EXAMPLES:-15}" ARRAYX_TEST_ROUND="${ARRAYX_TEST_ROUND:-3}" \
        python -m pytest -q -n auto --dist worksteal --capture=sys -m 'not (large or unsanitized)' "$@"
    # ThreadSanitizer may fail to start unless addresses are fixed, which some containers forbid.
    TSAN_OPTIONS=halt_on_error=1 $(setarch -R true 2>/dev/null && echo setarch -R) build/thread/tests/native/check 3
}

"$@"
