//! The preloaded library among other libraries and users.

use ws_tests::harness::kubernetes::in_repository;
use ws_tests::harness::*;

use crate::on_open::{rows, with_pointers};

/// Prints the size of its first operand by `stat`, and then the bytes that it could read.
const MEASURE: &str = r#"
#include <stdio.h>
#include <sys/stat.h>
int main(int count, char **operands) {
    struct stat facts;
    if (stat(operands[1], &facts)) return 1;
    FILE *file = fopen(operands[1], "r");
    long length = 0;
    while (getc(file) != EOF) length++;
    printf("%ld %ld\n", (long)facts.st_size, length);
}
"#;

/// Opens `a.csv` when it is asked for `alias`.
const OTHER_LIBRARY: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
int open(const char *path, int flags, int mode) {
    int (*next)(const char *, int, int) = dlsym(RTLD_NEXT, "open");
    return next(strcmp(path, "alias") ? path : "a.csv", flags, mode);
}
int __open_2(const char *path, int flags) { return open(path, flags, 0); }
"#;

#[test]
fn it_works_in_a_program_for_musl_and_a_static_one_escapes() {
    let (musl, processor) = (in_repository("target/tools/musl-dev/root"), std::env::consts::ARCH);
    if !needs(musl.is_dir(), "musl-dev") {
        return;
    }
    let world = World::start();
    let (_ana, ben, _) = with_pointers(&world, &["a.csv"]);
    ben.write("../measure.c", MEASURE);
    let [headers, libraries] = ["include", "lib"].map(|kind| musl.join(format!("usr/{kind}/{processor}-linux-musl")));
    let build = r#"cd ..; cc -static measure.c -o static; libc=$(find "$MUSL" -type f -name libc.so)
        cc -nostdinc -I"$HEADERS" -nostdlib "$LIBRARIES"/{Scrt1,crti}.o measure.c "$libc" "$LIBRARIES"/crtn.o \
            -Wl,--dynamic-linker="$libc" -o musl"#;
    ben.agent(build).env("MUSL", &musl).env("HEADERS", headers).env("LIBRARIES", libraries).run().ok();
    let both = |size: usize| format!("{size} {size}\n");
    assert_eq!(ben.agent("../static a.csv").run().ok(), both(ben.bytes("a.csv").len()));
    assert!(ben.is_pointer("a.csv"));
    assert_eq!(ben.agent("../musl a.csv").run().ok(), both(rows("a.csv").len()));
}

#[test]
fn it_works_before_and_behind_another_preloaded_library() {
    let world = World::start();
    let (_ana, ben, _) = with_pointers(&world, &["a.csv"]);
    ben.write("../other.c", OTHER_LIBRARY);
    ben.shell("cc -shared -fPIC ../other.c -o ../other.so");
    let mut inherited = ben.wsctl(&["run", "--", "tail", "-n1", "alias"]);
    assert_eq!(inherited.env("LD_PRELOAD", ben.path("../other.so")).run().ok(), "a.csv 149999\n");
    ben.ctl(&["dehydrate", "a.csv"]).ok();
    assert_eq!(ben.agent("LD_PRELOAD=$LD_PRELOAD:$HOME/other.so tail -n1 alias").run().ok(), "a.csv 149999\n");
}

#[test]
fn a_user_who_may_only_read_the_folder_gets_the_content() {
    if !needs(rustix::process::geteuid().is_root(), "root, to act as two users") {
        return;
    }
    let world = World::start();
    let (_ana, ben, _) = with_pointers(&world, &["a.csv"]);
    let script =
        "setpriv --reuid=60002 --regid=60002 --clear-groups --inh-caps=-all sh -c 'stat -c%s a.csv; wc -l < a.csv'";
    assert_eq!(ben.agent(script).run().ok(), format!("{}\n150000\n", rows("a.csv").len()));
}
