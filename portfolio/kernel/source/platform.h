// All that differs between systems and processors. Include it in only one file of a library.
#pragma once
#include "rows.h"

// The Adam moments of an inactive unit decay into denormal numbers, which many processors are slow at.
#if defined(__x86_64__)
enum { FLUSH_DENORMALS = 0x8040 };
INLINE Bits float_mode(void) { return __builtin_ia32_stmxcsr(); }
INLINE void set_float_mode(Bits mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
enum { FLUSH_DENORMALS = 1 << 24 };
INLINE Bits float_mode(void) { return __builtin_arm_rsr64("fpcr"); }
INLINE void set_float_mode(Bits mode) { __builtin_arm_wsr64("fpcr", mode); }
#else
enum { FLUSH_DENORMALS = 0 };
INLINE Bits float_mode(void) { return 0; }
INLINE void set_float_mode(Bits mode) { (void)mode; }
#endif

#if defined(_WIN32)
#define EXPORT __declspec(dllexport)

// The C runtime, which is not linked, usually supplies a DLL's entry point and its stack probe.
int DllMainCRTStartup(void *library, unsigned reason, void *reserved) {
    (void)library, (void)reason, (void)reserved;
    return 1;
}

// Windows grows a stack one page at a time, so the compiler calls the probe before a function uses a larger
// frame. It must touch each page of the frame from the top down, and preserve the caller's registers.
#if defined(__x86_64__)
__asm__(  // rax holds the size of the frame in bytes
    ".text\n"
    ".globl ___chkstk_ms\n"
    "___chkstk_ms:\n"
    "    push %r10\n"
    "    push %r11\n"
    "    lea 24(%rsp), %r10\n"
    "    mov %r10, %r11\n"
    "    sub %rax, %r11\n"
    "1:  sub $4096, %r10\n"
    "    cmp %r11, %r10\n"
    "    cmovb %r11, %r10\n"
    "    testb $0, (%r10)\n"
    "    cmp %r11, %r10\n"
    "    ja 1b\n"
    "    pop %r11\n"
    "    pop %r10\n"
    "    ret\n");
#elif defined(__aarch64__)
__asm__(  // x15 holds the size of the frame in units of 16 bytes
    ".text\n"
    ".globl __chkstk\n"
    "__chkstk:\n"
    "    mov x16, sp\n"
    "    sub x17, x16, x15, lsl #4\n"
    "1:  sub x16, x16, #4096\n"
    "    cmp x16, x17\n"
    "    csel x16, x17, x16, lo\n"
    "    ldr xzr, [x16]\n"
    "    b.hi 1b\n"
    "    ret\n");
#endif

#else
#define EXPORT __attribute__((visibility("default")))
#endif
