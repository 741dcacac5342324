//! A runtime in Rust that counts calls until its function is compiled. It uses no header and no
//! crate: every probe is also an exported function.
use std::ffi::{c_void, CStr};
use std::mem::{size_of, zeroed};
use std::os::raw::c_char;
use std::ptr::{null, null_mut};

type Handle = *mut c_void;
type Function = extern "C" fn(u64) -> u64;

const PROBE_LAYOUT: u32 = 1;
const SITE_NONE: u32 = u32::MAX;

#[repr(C)]
struct LibraryInfo {
    size: usize,
    version: *const c_char,
    probe_layout: u32,
}

#[repr(C)]
struct JitDesc {
    size: usize,
    name: *const c_char,
    context: Handle,
    compile: Option<extern "C" fn(context: Handle, job: Handle) -> Function>,
}

#[repr(C)]
struct MethodDesc {
    size: usize,
    handle: Handle,
    name: *const c_char,
}

#[link(name = "em")]
extern "C" {
    fn em_library() -> &'static LibraryInfo;
    fn em_last_error() -> *const c_char;
    fn em_manager_create(host: *const c_void, out: &mut Handle) -> i32;
    fn em_manager_poll(manager: Handle, max_jobs: usize) -> usize;
    fn em_manager_destroy(manager: Handle);
    fn em_jit_register(manager: Handle, desc: &JitDesc, out: *mut Handle) -> i32;
    fn em_tick32(ticks: &mut i32, weight: u32) -> bool;
    fn em_tick32_trip(manager: Handle, desc: &MethodDesc, site: u32, ticks: &mut i32)
        -> Option<Function>;
}

fn require(status: i32) {
    assert!(status == 0, "{:?}", unsafe { CStr::from_ptr(em_last_error()) });
}

fn interpret(n: u64) -> u64 {
    (1..=n).sum()
}

/// A real compiler would generate this.
extern "C" fn compiled(n: u64) -> u64 {
    n * (n + 1) / 2
}

extern "C" fn compile(_context: Handle, _job: Handle) -> Function {
    compiled
}

fn main() {
    unsafe {
        let library = em_library();
        assert_eq!(library.probe_layout, PROBE_LAYOUT);
        println!("libem {}", CStr::from_ptr(library.version).to_string_lossy());

        let mut manager = null_mut();
        require(em_manager_create(null(), &mut manager));
        let interpreter = JitDesc { size: size_of::<JitDesc>(), ..zeroed() };
        let compiler = JitDesc { compile: Some(compile), ..interpreter };
        require(em_jit_register(manager, &interpreter, null_mut()));
        require(em_jit_register(manager, &compiler, null_mut()));

        let method = MethodDesc {
            size: size_of::<MethodDesc>(),
            handle: interpret as Handle,
            name: b"triangle\0".as_ptr().cast(),
        };
        let (mut ticks, mut code) = (0, None);
        let mut result = 0;
        for _ in 0..100_000 {
            if code.is_none() && em_tick32(&mut ticks, 1) {
                code = em_tick32_trip(manager, &method, SITE_NONE, &mut ticks);
                em_manager_poll(manager, 1);
            }
            result = code.map_or_else(|| interpret(100), |function| function(100));
        }
        println!("{} {}", if code.is_some() { "compiled" } else { "interpreted" }, result);
        em_manager_destroy(manager);
    }
}
