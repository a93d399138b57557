# shellcheck shell=sh
# Real builds of earlier releases. Source tests/support/lib.sh first.

# install_release DIRECTORY: builds the release that is recorded there from git history, once for
# each build tree, and sets $old to its prefix. It gets this build's flags, and so its sanitizers.
install_release() {
    commit=$(cat "$1/commit")
    git --git-dir="${top_srcdir:?}/.git" cat-file -e "$commit" 2>/dev/null ||
        skip "git history does not have $commit"
    old=${top_builddir:?}/tests/compat/built/$(basename "$1")
    mkdir -p "$old"
    (
        flock 9
        [ "$(cat "$old/stamp" 2>/dev/null)" != "$commit $CC $CFLAGS $LDFLAGS" ] || exit 0
        rm -rf "${old:?}"/* && mkdir "$old/source" && cd "$old/source" &&
            git --git-dir="$top_srcdir/.git" archive "$commit" | tar -x &&
            autoreconf -i &&
            ./configure -q --prefix="$old" --libdir="$old/lib" --disable-dependency-tracking \
                CC="$CC" CFLAGS="$CFLAGS -O0" LDFLAGS="$LDFLAGS" &&
            MAKEFLAGS='' "${MAKE:-make}" -s -j2 install &&
            rm -rf "$old/source" &&
            echo "$commit $CC $CFLAGS $LDFLAGS" >"$old/stamp"
    ) 9>"$old.lock" >build.out 2>&1 || fail "cannot build $commit: $(tail -n 20 build.out)"
}
