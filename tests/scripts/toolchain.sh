# Sourced by the scripts that need another Rust, from the root of the repository.

has_targets() {
    local rustc=$1 target
    shift
    for target; do
        [[ -d $("$rustc" --print target-libdir --target "$target" 2>/dev/null) ]] || return
    done
}

# toolchain_folder VERSION NAME prints where a Rust from conda-forge is kept.
toolchain_folder() {
    mkdir -p "${KERNOVA_DEVICES_DIR:=.devices}"
    echo "$(cd "$KERNOVA_DEVICES_DIR" && pwd)/rust-$1-for-$2"
}

# from_conda FOLDER PACKAGE…
from_conda() {
    local conda
    conda=$(command -v micromamba || command -v mamba || command -v conda) &&
        "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

# use_rustc PATH NAME
use_rustc() {
    # It stays off the PATH, where the rest of its folder would hide the system's linker.
    export RUSTC=$1
    # Another compiler would overwrite the usual build.
    export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-target}/other-$2
}

# use_rust_for VERSION NAME TARGET… has Cargo use a compiler with the standard library of each target: the
# installed one, or else one that is fetched from conda-forge, once. Its standard libraries fit only its own
# compiler of the same version.
use_rust_for() {
    local version=$1 name=$2 toolchain
    shift 2
    has_targets rustc "$@" && return
    toolchain=$(toolchain_folder "$version" "$name")
    local packages=("${@/#/rust-std-}")
    if ! has_targets "$toolchain/bin/rustc" "$@" &&
        ! from_conda "$toolchain" "rust=$version" "${packages[@]/%/=$version}"; then
        echo "$0: run \`rustup target add $*\`, or put micromamba or conda on PATH" >&2
        exit 1
    fi
    use_rustc "$toolchain/bin/rustc" "$name"
}

# use_rust_version VERSION NAME points RUSTC and CARGO at that version. It takes rustup's if that is installed,
# or else fetches conda-forge's, or else has rustup install it.
use_rust_version() {
    local version=$1 name=$2 toolchain rustc
    if ! rustc=$(RUSTUP_AUTO_INSTALL=0 rustup which --toolchain "$version" rustc 2>/dev/null); then
        toolchain=$(toolchain_folder "$version" "$name")
        if [[ -x $toolchain/bin/cargo ]] || from_conda "$toolchain" "rust=$version"; then
            rustc=$toolchain/bin/rustc
        elif rustup toolchain install "$version" --profile minimal --no-self-update; then
            rustc=$(rustup which --toolchain "$version" rustc)
        else
            echo "$0: put rustup, micromamba or conda on PATH, to fetch Rust $version" >&2
            exit 1
        fi
    fi
    use_rustc "$rustc" "$name"
    CARGO=${rustc%/*}/cargo
}
