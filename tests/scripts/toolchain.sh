# Sourced by the scripts that build for other systems, from the root of the repository.

has_targets() {
    local rustc=$1 target
    shift
    for target; do
        [[ -d $("$rustc" --print target-libdir --target "$target" 2>/dev/null) ]] || return
    done
}

# use_rust_for VERSION NAME TARGET… has Cargo use a compiler with the standard library of each target: the
# installed one, or else one that is fetched from conda-forge, once. Its standard libraries fit only its own
# compiler of the same version.
use_rust_for() {
    local version=$1 name=$2 toolchain conda
    shift 2
    has_targets rustc "$@" && return
    mkdir -p "${KERNOVA_DEVICES_DIR:=.devices}"
    toolchain=$(cd "$KERNOVA_DEVICES_DIR" && pwd)/rust-$version-for-$name
    if ! has_targets "$toolchain/bin/rustc" "$@"; then
        local packages=("${@/#/rust-std-}")
        if ! conda=$(command -v micromamba || command -v mamba || command -v conda) ||
            ! "$conda" create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
                "rust=$version" "${packages[@]/%/=$version}"; then
            echo "$0: run \`rustup target add $*\`, or put micromamba or conda on PATH" >&2
            exit 1
        fi
    fi
    # The rest of that folder would hide the system's linker.
    export RUSTC=$toolchain/bin/rustc
    # Another compiler would overwrite the usual build.
    export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/other-$name
}
