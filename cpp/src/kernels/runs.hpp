#pragma once

// Loops over arrays and sparse rows of any length, for kernel sources only. See simd.hpp.

#include "kernels/simd.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace neurocensus::kernels {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

/// Loads `count` values, or a whole vector if there are more, padding with `fill`.
template <class Vector, class T>
inline Vector load_some(const T* source, std::int64_t count, T fill) {
  if (count >= float_width) return load<Vector>(source);
  Vector vector = Vector{} + fill;
#ifdef __AVX512F__
  const auto mask = static_cast<__mmask16>((1U << count) - 1);
  vector = bit_cast<Vector>(_mm512_mask_loadu_epi32(bit_cast<__m512i>(vector), mask, source));
#else
  for (int lane = 0; lane < count; ++lane) vector[lane] = source[lane];
#endif
  return vector;
}

inline void store_some(float* target, std::int64_t count, Floats vector) {
  if (count >= float_width) return store(target, vector);
  for (int lane = 0; lane < count; ++lane) target[lane] = vector[lane];
}

/// Sparse rows are handled in runs of this many entries. Look-ups for a whole run go to a buffer
/// before any vector reads it, and single-precision sums pass to double precision after it.
constexpr std::int64_t run_length = 256;

template <class Body>
inline void for_runs(std::int64_t size, const Body& body) {
  for (std::int64_t begin = 0; begin < size; begin += run_length) {
    body(begin, size - begin < run_length ? size - begin : run_length);
  }
}

template <class T>
inline void look_up(const T* table, const std::int32_t* indices, std::int64_t size, T* found) {
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < size; ++i) {
    T value = table[indices[i]];
    asm("" : "+r"(value));  // Plain loads beat the vector gathers that compilers build from them.
    found[i] = value;
  }
}

#ifdef __AVX512F__
inline unsigned bit_mask(Ints chosen) { return _mm512_movepi32_mask(bit_cast<__m512i>(chosen)); }

/// Moves the lanes in `mask` to the front. The others are left with any value.
template <class Vector>
inline __m512i pack(unsigned mask, Vector vector) {
  return _mm512_maskz_compress_epi32(static_cast<__mmask16>(mask), bit_cast<__m512i>(vector));
}
#elif defined(__AVX2__)
inline unsigned bit_mask(Ints chosen) { return _mm256_movemask_ps(bit_cast<__m256>(chosen)); }

/// For each mask, the numbers of its lanes.
constexpr struct PackOrders {
  std::uint8_t lanes[1U << float_width][float_width] = {};

  constexpr PackOrders() {
    for (unsigned mask = 0; mask < 1U << float_width; ++mask) {
      int next = 0;
      for (std::uint8_t lane = 0; lane < float_width; ++lane) {
        if ((mask >> lane & 1U) != 0) lanes[mask][next++] = lane;
      }
    }
  }
} pack_orders;

template <class Vector>
inline __m256i pack(unsigned mask, Vector vector) {
  const __m128i order = _mm_cvtsi64_si128(load<std::int64_t>(pack_orders.lanes[mask]));
  return _mm256_permutevar8x32_epi32(bit_cast<__m256i>(vector), _mm256_cvtepu8_epi32(order));
}
#endif

/// Copies the entries where `keep(index, value, position)` holds, and returns their number. The
/// test is written once for vectors and for single numbers.
template <class Keep>
inline std::int64_t compress(const std::int32_t* indices, const float* values, std::int64_t size,
                             std::int32_t* kept_indices, float* kept_values, const Keep& keep) {
  std::int64_t kept = 0;
  std::int64_t i = 0;
#ifdef __AVX2__
  for (; i + float_width <= size; i += float_width) {
    const auto index = load<Ints>(indices + i);
    const auto value = load<Floats>(values + i);
    const unsigned mask = bit_mask(keep(index, value, i));
    store(kept_values + kept, pack(mask, value));
    store(kept_indices + kept, pack(mask, index));
    kept += __builtin_popcount(mask);
  }
#endif
  for (; i < size; ++i) {
    const std::int32_t index = indices[i];
    const float value = values[i];
    kept_indices[kept] = index;
    kept_values[kept] = value;
    kept += keep(index, value, i) ? 1 : 0;
  }
  return kept;
}

/// Room for a run of entries.
struct Run {
  std::int32_t indices[run_length + float_width];
  float values[run_length + float_width];
  std::int64_t size;

  template <class Keep>
  Run(const std::int32_t* all_indices, const float* all_values, std::int64_t count,
      const Keep& keep)
      : size(compress(all_indices, all_values, count, indices, values, keep)) {}
};

/// Sums `term(position)`, a vector of the terms from `position` on, in fixed lanes.
template <class Term>
inline float sum_terms(std::int64_t size, const Term& term) {
  Floats sums[vectors_per_lanes] = {};
  for (std::int64_t i = 0; i < size; i += num_lanes) {
    for (int v = 0; v < vectors_per_lanes; ++v) {
      if (i + v * float_width < size) sums[v] += term(i + v * float_width);
    }
  }
  return sum_lanes(sums);
}

}  // namespace
}  // namespace neurocensus::kernels
