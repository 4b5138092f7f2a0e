/* Let another thread have this core, if one is waiting for it. */
#ifdef _WIN32
__declspec(dllimport) int __stdcall SwitchToThread(void);
#define give_way SwitchToThread
#else
#include <sched.h>
#define give_way sched_yield
#endif

/* The x86-64 feature level that both the CPU and the operating system support:
   3 for AVX2, 4 for AVX-512, otherwise 1. CPUID and XCR0 are read directly because
   __builtin_cpu_supports does not link under clang-cl. */
#if (defined(__x86_64__) || defined(_M_X64)) && (defined(__GNUC__) || defined(__clang__))
#include <cpuid.h>
#define HAS(bits, wanted) (((bits) & (wanted)) == (wanted))

static inline int feature_level(void) {
    unsigned a, b, c, d, basic, extended, structured, saved;
    if (!__get_cpuid(1, &a, &b, &basic, &d) || !__get_cpuid(0x80000001, &a, &b, &extended, &d)
        || !__get_cpuid_count(7, 0, &a, &structured, &c, &d))
        return 1;
    /* FMA, MOVBE, OSXSAVE, AVX, F16C; LZCNT; BMI1, AVX2, BMI2 */
    if (!HAS(basic, 0x38401000u) || !HAS(extended, 0x20u) || !HAS(structured, 0x128u))
        return 1;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!HAS(saved, 0x6u)) /* the system saves YMM registers */
        return 1;
    /* AVX-512 F, DQ, CD, BW, VL; the system saves mask and ZMM registers */
    return HAS(structured, 0xd0030000u) && HAS(saved, 0xe0u) ? 4 : 3;
}
#else
static inline int feature_level(void) { return 1; }
#endif
