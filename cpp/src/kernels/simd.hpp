#pragma once

// Vector types for kernel sources only.
//
// Everything has internal linkage, and kernels call no inline function of another header (Eigen,
// std::min): the linker could pick the AVX copy for baseline code. Every instruction set gives
// the same bits provided that reductions use `num_lanes` accumulators, whatever the vector width.

#include <cstdint>
#include <cstring>

#include "neurocensus/execution.hpp"

namespace neurocensus::kernels {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

#if defined(__AVX512F__)
constexpr InstructionSet compiled_set = InstructionSet::avx512;
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr InstructionSet compiled_set = InstructionSet::avx2;
constexpr int vector_bytes = 32;
#else
constexpr InstructionSet compiled_set = InstructionSet::baseline;
constexpr int vector_bytes = 16;
#endif

using Floats = float __attribute__((vector_size(vector_bytes)));
using Ints = std::int32_t __attribute__((vector_size(vector_bytes)));
using Doubles = double __attribute__((vector_size(vector_bytes)));
using Longs = std::int64_t __attribute__((vector_size(vector_bytes)));

constexpr int float_width = vector_bytes / 4;
constexpr int double_width = vector_bytes / 8;
constexpr int num_lanes = 16;
constexpr int vectors_per_lanes = num_lanes / float_width;

template <class Vector, class T>
inline Vector load(const T* source) {
  Vector vector;
  std::memcpy(&vector, source, sizeof vector);
  return vector;
}

template <class Vector, class T>
inline void store(T* target, Vector vector) {
  std::memcpy(target, &vector, sizeof vector);
}

template <class To, class From>
inline To bit_cast(From from) {
  return load<To>(&from);
}

/// Adds `num_lanes` accumulators in a fixed order.
inline float sum_lanes(const Floats (&vectors)[vectors_per_lanes]) {
  float lanes[num_lanes];
  std::memcpy(lanes, vectors, sizeof lanes);
  for (int half = num_lanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

/// ln x for positive normal x, to a few units in the last place.
inline Floats log(Floats x) {
  // x = 2^e m with m in [1/sqrt 2, sqrt 2); ln m = 2 atanh z, z = (m - 1)/(m + 1).
  const Ints exponent = (bit_cast<Ints>(x) - 0x3f3504f3) >> 23;
  const auto m = bit_cast<Floats>(bit_cast<Ints>(x) - exponent * (1 << 23));
  const Floats z = (m - 1.0F) / (m + 1.0F);
  const Floats w = z * z;
  const Floats series = 2.0F + w * (2.0F / 3 + w * (2.0F / 5 + w * (2.0F / 7 + w * (2.0F / 9))));
  return __builtin_convertvector(exponent, Floats) * 0.693147181F + z * series;
}

/// e^x to a few units in the last place; x is clamped to [-87, 87].
inline Floats exp(Floats x) {
  x = x < -87.0F ? Floats{} - 87.0F : x;
  x = x > 87.0F ? Floats{} + 87.0F : x;
  const Floats n = (x * 1.44269504F + 12582912.0F) - 12582912.0F;  // Rounds to an integer.
  const Floats t = (x - n * 0.693359375F) + n * 2.12194440e-4F;
  Floats series = Floats{} + 1.0F / 5040;
  series = series * t + 1.0F / 720;
  series = series * t + 1.0F / 120;
  series = series * t + 1.0F / 24;
  series = series * t + 1.0F / 6;
  series = series * t + 0.5F;
  series = (series * t + 1.0F) * t + 1.0F;
  return series * bit_cast<Floats>((__builtin_convertvector(n, Ints) + 127) << 23);
}

}  // namespace
}  // namespace neurocensus::kernels
