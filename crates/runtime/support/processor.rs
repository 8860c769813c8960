//! What the processor can do.

use crate::export;
use core::arch::x86_64::{__cpuid, __cpuid_count};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const UNKNOWN: u32 = 2;
static HAS_AVX2: AtomicU32 = AtomicU32::new(UNKNOWN);

fn ask() -> bool {
    const AVX_AND_XGETBV: u32 = 0b11 << 27;
    const SYSTEM_SAVES_REGISTERS: u32 = 0b110;
    const AVX2: u32 = 1 << 5;
    if __cpuid(0).eax < 7 || __cpuid(1).ecx & AVX_AND_XGETBV != AVX_AND_XGETBV {
        return false;
    }
    let saved: u32;
    // SAFETY: the processor has just said that it has this instruction.
    unsafe { core::arch::asm!("xgetbv", in("ecx") 0, out("eax") saved, out("edx") _) };
    saved & SYSTEM_SAVES_REGISTERS == SYSTEM_SAVES_REGISTERS && __cpuid_count(7, 0).ebx & AVX2 != 0
}

export! {
    fn has_avx2() -> u32 {
        if HAS_AVX2.load(Relaxed) == UNKNOWN {
            HAS_AVX2.store(ask().into(), Relaxed);
        }
        HAS_AVX2.load(Relaxed)
    }
}
