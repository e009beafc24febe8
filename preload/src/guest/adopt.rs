//! Putting the hooks into a program that is running already.
//!
//! `LD_PRELOAD` reaches only the programs that a shell starts, and not its own `read < FILE`. So `wsctl env` also has
//! bash load the library, which then does to bash's table of imported functions what the loader would have done.

#![allow(unsafe_code, reason = "it reads and changes the loader's tables")]

use core::ffi::{c_char, c_int};
use core::slice::from_raw_parts;

use super::next::{Next, in_program};
use super::process::c_str;
use super::sys::{self, PROT_READ, PROT_WRITE, SYS_mprotect};

const PT_DYNAMIC: u32 = 2;
const PT_GNU_RELRO: u32 = 0x6474_e552;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
/// The tags of each table of relocations and of its size.
const RELOCATIONS: [(usize, usize); 2] = [(23, 2), (7, 8)];
/// The kinds that put a function's address into the table.
const IMPORTS: [u32; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };
const AT_PAGESZ: usize = 6;

#[repr(C)]
#[derive(Clone, Copy)]
struct Object {
    base: usize,
    name: usize,
    segments: usize,
    segment_count: u16,
}

#[repr(C)]
struct Segment {
    kind: u32,
    before: [u32; 3],
    address: usize,
    between: [usize; 2],
    size: usize,
    alignment: usize,
}

#[repr(C)]
struct Relocation {
    address: usize,
    kind: u32,
    symbol: u32,
    addend: usize,
}

#[repr(C)]
struct Symbol {
    name: u32,
    rest: [u32; 5],
}

unsafe extern "C" {
    safe fn dl_iterate_phdr(visit: extern "C" fn(&Object, usize, &mut Object) -> c_int, first: &mut Object) -> c_int;
    safe fn getauxval(key: usize) -> usize;
}

extern "C" fn take_first(object: &Object, _: usize, first: &mut Object) -> c_int {
    *first = *object;
    1
}

/// `hooks` gives each with its address.
pub fn program<I: Iterator<Item = (&'static Next, usize)>>(hooks: fn() -> I) {
    let mut program = Object { base: 0, name: 0, segments: 0, segment_count: 0 };
    dl_iterate_phdr(take_first, &mut program);
    // SAFETY: the loader has mapped and checked all these tables, and a shell has one thread.
    unsafe { redirect(program, hooks) };
}

unsafe fn redirect<I: Iterator<Item = (&'static Next, usize)>>(program: Object, hooks: fn() -> I) -> Option<()> {
    let segments = unsafe { from_raw_parts(program.segments as *const Segment, program.segment_count.into()) };
    let segment = |kind| segments.iter().find(|one| one.kind == kind).map(|one| (program.base + one.address, one.size));
    let tags =
        segment(PT_DYNAMIC).map(|(start, size)| unsafe { from_raw_parts(start as *const [usize; 2], size / 16) })?;
    let value = |tag| tags.iter().find(|entry| entry[0] == tag).map(|entry| entry[1]);
    // glibc has added the base already, and musl has not.
    let address = |tag| value(tag).map(|value| if value < program.base { program.base + value } else { value });
    let (names, symbols) = (address(DT_STRTAB)? as *const c_char, address(DT_SYMTAB)? as *const Symbol);

    let page = |address: usize| address & !(getauxval(AT_PAGESZ) - 1);
    let (sealed, length) =
        segment(PT_GNU_RELRO).map_or((0, 0), |(start, size)| (page(start), page(start + size) - page(start)));
    let protect = |access| unsafe { sys::call(SYS_mprotect, [sealed, length, access]) }.ok();
    protect(PROT_READ | PROT_WRITE)?;
    for (start, size) in RELOCATIONS.iter().filter_map(|(table, size)| address(*table).zip(value(*size))) {
        let relocations = unsafe { from_raw_parts(start as *const Relocation, size / size_of::<Relocation>()) };
        for import in relocations.iter().filter(|one| IMPORTS.contains(&one.kind)) {
            let name = unsafe { c_str(names.add((*symbols.add(import.symbol as usize)).name as usize)) };
            if let Some((next, hook)) = hooks().find(|(next, _)| next.name.as_bytes() == name.to_bytes()) {
                in_program(name).into_iter().for_each(|function| next.set(function));
                unsafe { *((program.base + import.address) as *mut usize) = hook };
            }
        }
    }
    protect(PROT_READ).map(drop)
}
