//! Compiles `preload/` into the shared library that both programs carry.
//!
//! Cargo cannot yet give one crate another's library file, so this runs rustc itself.

use std::env::{var, var_os};
use std::error::Error;
use std::path::Path;
use std::process::Command;

const SOURCE: &str = "../preload/src";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.arg(Path::new(SOURCE).join("lib.rs")).arg("-o").arg(Path::new(&var("OUT_DIR")?).join("ws-on-open.so"));
    rustc.args(["--crate-name=ws_preload", "--crate-type=cdylib", "--edition=2024", "--cfg=preloaded"]);
    rustc.args(["--target", &var("TARGET")?, "-Ctarget-feature=-crt-static"]);
    rustc.args(["-Copt-level=s", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(var_os("RUSTC_LINKER").map(|linker| format!("-Clinker={}", linker.display())));
    // It names no C library and no version of one, so it takes whichever the program has. bash loads it and then asks
    // to unload it, which must not happen.
    rustc.arg("-Clink-args=-nostdlib -Wl,-Bsymbolic,-z,nodelete");
    if var("CARGO_CFG_TARGET_ENV")? == "gnu" {
        // Before 2.34 glibc has `dlsym` there. musl takes that name for its own.
        rustc.arg("-Clink-args=-Wl,--no-as-needed -l:libdl.so.2");
    }
    if rustc.status()?.success() { Ok(()) } else { Err("cannot compile the preloaded library".into()) }
}
