/* The vector type that every kernel is written over, and the few operations on it
   that C has no operator for. The compiler's target flags decide the width. */
#ifndef COVARY_LANES_H
#define COVARY_LANES_H
#include <math.h>
#include <string.h>

#if defined(COVARY_ONE_LANE) || !(defined(__GNUC__) || defined(__clang__))
#define LANES 1
#elif defined(__AVX512F__)
#define LANES 8
#define X86(name) _mm512_##name
#define EVEN_LANES 0, 8, 2, 10, 4, 12, 6, 14
#define ODD_LANES 1, 9, 3, 11, 5, 13, 7, 15
#define EVEN_PAIRS 0, 1, 4, 5, 8, 9, 12, 13
#define ODD_PAIRS 2, 3, 6, 7, 10, 11, 14, 15
#elif defined(__AVX2__)
#define LANES 4
#define X86(name) _mm256_##name
#define EVEN_LANES 0, 4, 2, 6
#define ODD_LANES 1, 5, 3, 7
#define EVEN_PAIRS 0, 1, 4, 5
#define ODD_PAIRS 2, 3, 6, 7
#else
#define LANES 2
#define EVEN_LANES 0, 2
#define ODD_LANES 1, 3
#define EVEN_PAIRS 0, 1
#define ODD_PAIRS 2, 3
#endif

#if LANES == 1
#define OP static inline
#define FLOAT_LANES 1
typedef double vec;
typedef float fvec, half_fvec;
typedef long long words;
#define AT(v, i) (v)
#define TRUTH(test) (-(words)(test))
#define CONVERT(v, type) ((type)(v))
#define SHUFFLE(a, b, order) (a)
#define prefetch(address) ((void)(address))
#else
#define OP static inline __attribute__((always_inline))
#define FLOAT_LANES (2 * LANES)
#define VECTOR(bytes) __attribute__((vector_size(bytes), aligned(4), may_alias))
typedef double vec VECTOR(8 * LANES);
typedef float fvec VECTOR(8 * LANES);
typedef float half_fvec VECTOR(4 * LANES);
typedef long long words VECTOR(8 * LANES);
#define AT(v, i) (v)[i]
#define TRUTH(test) ((words)(test))
#define CONVERT(v, type) __builtin_convertvector(v, type)
#define prefetch(address) __builtin_prefetch(address, 0, 3)
#ifdef __clang__
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, order)
#else
#define SHUFFLE(a, b, order) __builtin_shuffle(a, b, (words){order})
#endif
#endif

OP vec splat(double x) { return x - (vec){0}; }
OP fvec splat_float(float x) { return x - (fvec){0}; }
OP double lane(vec v, int i) { return AT(v, i); }
OP vec load(const double *p) { return *(const vec *)p; }
OP void store(double *p, vec v) { *(vec *)p = v; }
/* The steps of a transposition, each of which is one cheap instruction: first within each pair
   of lanes, and then of whole pairs. */
OP vec evens(vec a, vec b, int step) { return step ? SHUFFLE(a, b, EVEN_PAIRS) : SHUFFLE(a, b, EVEN_LANES); }
OP vec odds(vec a, vec b, int step) { return step ? SHUFFLE(a, b, ODD_PAIRS) : SHUFFLE(a, b, ODD_LANES); }
OP vec lane_numbers(void) { vec v; for (int i = 0; i < LANES; i++) AT(v, i) = i; return v; }
/* The lanes of a from k on, and then those of b. */
OP vec lanes_from(vec a, vec b, int k) {
#if LANES > 1 && !defined(__clang__)
    return __builtin_shuffle(a, b, CONVERT(lane_numbers(), words) + k);
#else
    vec v;
    for (int i = 0; i < LANES; i++) AT(v, i) = i + k < LANES ? AT(a, i + k) : AT(b, i + k - LANES);
    return v;
#endif
}
OP words splat_word(long long x) { return x - (words){0}; }
OP words to_bits(vec v) { words m; memcpy(&m, &v, sizeof m); return m; }
OP vec from_bits(words m) { vec v; memcpy(&v, &m, sizeof v); return v; }
OP void store_floats(float *p, vec v) { *(half_fvec *)p = CONVERT(v, half_fvec); }

#ifdef X86
#include <immintrin.h>
#define HAS_FMA 1
OP vec muladd(vec a, vec b, vec c) { return X86(fmadd_pd)(a, b, c); }
OP fvec muladd_float(fvec a, fvec b, fvec c) { return X86(fmadd_ps)(a, b, c); }
OP vec root(vec v) { return X86(sqrt_pd)(v); }
OP vec load_floats(const float *p) { return X86(cvtps_pd)(*(const half_fvec *)p); }
OP vec lesser(vec a, vec b) { return X86(min_pd)(b, a); }
OP vec greater(vec a, vec b) { return X86(max_pd)(b, a); }
#else
#if LANES == 2 && defined(__aarch64__)
#include <arm_neon.h>
#define HAS_FMA 1
OP vec muladd(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
OP fvec muladd_float(fvec a, fvec b, fvec c) { return vfmaq_f32(c, a, b); }
#else
#define HAS_FMA 0
OP vec muladd(vec a, vec b, vec c) { return a * b + c; }
OP fvec muladd_float(fvec a, fvec b, fvec c) { return a * b + c; }
#endif
OP vec root(vec v) { for (int i = 0; i < LANES; i++) AT(v, i) = sqrt(AT(v, i)); return v; }
OP vec load_floats(const float *p) { return CONVERT(*(const half_fvec *)p, vec); }
#endif

/* The *_first forms touch only n <= LANES values; lanes not loaded are zero. */
#if LANES == 8
#define FIRST(n) ((__mmask8)((1u << (n)) - 1))
OP vec load_first(const double *p, int n) { return _mm512_maskz_loadu_pd(FIRST(n), p); }
OP vec load_first_floats(const float *p, int n) { return _mm512_cvtps_pd(_mm256_maskz_loadu_ps(FIRST(n), p)); }
OP fvec load_first_singles(const float *p, int n) { return _mm512_maskz_loadu_ps((1u << n) - 1, p); }
OP void store_first(double *p, vec v, int n) { _mm512_mask_storeu_pd(p, FIRST(n), v); }
OP void store_first_floats(float *p, vec v, int n) { _mm256_mask_storeu_ps(p, FIRST(n), _mm512_cvtpd_ps(v)); }
OP void store_first_singles(float *p, fvec v, int n) { _mm512_mask_storeu_ps(p, (1u << n) - 1, v); }
typedef __mmask8 mask;
OP mask less(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
OP mask equal(vec a, vec b) { return _mm512_cmp_pd_mask(a, b, _CMP_EQ_OQ); }
OP vec choose(mask m, vec a, vec b) { return _mm512_mask_blend_pd(m, b, a); }
OP vec keep(mask m, vec v) { return _mm512_maskz_mov_pd(m, v); }
OP mask lanes_in(int bits) { return bits; }
OP int any_lane(mask m) { return m != 0; }
#else
#define FOR_FIRST(n) for (int i = 0; i < LANES; i++) if (i < (n))
typedef words mask;
#if LANES == 4
#define FIRST(n) ((__m256i)((words){0, 1, 2, 3} < (n)))
#define FIRST_FLOATS(n) _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
OP vec load_first(const double *p, int n) { return n == LANES ? load(p) : (vec)_mm256_maskload_pd(p, FIRST(n)); }
OP vec load_first_floats(const float *p, int n) { return n == LANES ? load_floats(p) : (vec)_mm256_cvtps_pd(_mm_maskload_ps(p, _mm256_castsi256_si128(FIRST_FLOATS(n)))); }
OP fvec load_first_singles(const float *p, int n) { return n == FLOAT_LANES ? *(const fvec *)p : (fvec)_mm256_maskload_ps(p, FIRST_FLOATS(n)); }
OP vec choose(mask m, vec a, vec b) { return _mm256_blendv_pd(b, a, from_bits(m)); }
OP int any_lane(mask m) { return _mm256_movemask_pd(from_bits(m)) != 0; }
#else
OP vec load_first(const double *p, int n) { vec v = {0}; if (n == LANES) return load(p); FOR_FIRST(n) AT(v, i) = p[i]; return v; }
OP vec load_first_floats(const float *p, int n) { vec v = {0}; if (n == LANES) return load_floats(p); FOR_FIRST(n) AT(v, i) = p[i]; return v; }
OP fvec load_first_singles(const float *p, int n) { fvec v = {0}; if (n == FLOAT_LANES) return *(const fvec *)p; for (int i = 0; i < FLOAT_LANES; i++) if (i < n) AT(v, i) = p[i]; return v; }
OP vec choose(mask m, vec a, vec b) { return from_bits((m & to_bits(a)) | (~m & to_bits(b))); }
OP int any_lane(mask m) { long long any = 0; FOR_FIRST(LANES) any |= AT(m, i); return any != 0; }
#endif
/* AVX2 has masked stores, but AMD's cores microcode them. */
OP void store_first(double *p, vec v, int n) { if (n == LANES) store(p, v); else FOR_FIRST(n) p[i] = AT(v, i); }
OP void store_first_floats(float *p, vec v, int n) { FOR_FIRST(n) p[i] = (float)AT(v, i); }
OP void store_first_singles(float *p, fvec v, int n) { if (n == FLOAT_LANES) *(fvec *)p = v; else for (int i = 0; i < FLOAT_LANES; i++) if (i < n) p[i] = AT(v, i); }
#if LANES == 2 && defined(__SSE2__) /* where GCC 12 crashes on the plain form */
#include <emmintrin.h>
OP mask less(vec a, vec b) { return to_bits(_mm_cmplt_pd(a, b)); }
OP mask equal(vec a, vec b) { return to_bits(_mm_cmpeq_pd(a, b)); }
#else
OP mask less(vec a, vec b) { return TRUTH(a < b); }
OP mask equal(vec a, vec b) { return TRUTH(a == b); }
#endif
OP mask lanes_in(int bits) { words bit; FOR_FIRST(LANES) AT(bit, i) = 1 << i; return TRUTH((bit & bits) == bit); }
OP vec keep(mask m, vec v) { return from_bits(m & to_bits(v)); }
#endif

#ifndef X86
OP vec lesser(vec a, vec b) { return choose(less(b, a), b, a); }
OP vec greater(vec a, vec b) { return choose(less(a, b), b, a); }
#endif

#if LANES == 4 /* AVX2 cannot convert int64, so each half becomes the fraction of a power of two. */
OP vec from_integers(words m) {
    words high = (words)_mm256_srli_epi64((__m256i)m, 32) ^ to_bits(splat(0x1p84 + 0x1p63));
    words low = (words)_mm256_blend_epi32((__m256i)m, (__m256i)splat(0x1p52), 0xaa);
    return (from_bits(high) - (0x1p84 + 0x1p63 + 0x1p52)) + from_bits(low);
}
#else
OP vec from_integers(words m) { return CONVERT(m, vec); }
#endif

#endif
